//! Windows's GPUs. The device list is complete, but only HIP knows its own order, and each of
//! HIP's tools has been seen to miss or misname a GPU. So both are asked, and compared.

use super::{Gpu, GpuSource, Gpus, PciAddress, clear_gpu_variables, labelled};
use crate::probe::Probe;
use crate::problem::list;
use crate::target::product;
use crate::{Gfx, Install, Problem, ProblemKind};

const DISPLAY_CLASS_KEY: &str =
    r"HKLM\SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}";

pub(super) fn discover(probe: &Probe, installs: &[Install]) -> Gpus {
    let listed = device_list(probe);
    let was_listed = listed.is_some();
    let of_runtime = installs
        .iter()
        .find_map(|install| runtime_list(probe, install));
    let mut found = match (listed, of_runtime) {
        (Some(listed), Some(of_runtime)) => merge(listed, of_runtime),
        (listed, of_runtime) => Gpus {
            gpus: listed.or(of_runtime).unwrap_or_default(),
            problems: Vec::new(),
        },
    };
    if found.gpus.is_empty() {
        let message = match (was_listed, probe.host.runs_programs) {
            (true, _) => "no AMD GPU was found in Windows's device list",
            (false, true) => {
                "no AMD GPU was found: neither `pnputil` nor a HIP tool gave a list of devices"
            }
            (false, false) => {
                "no AMD GPU was found: listing Windows's devices takes a program, and none may be run"
            }
        };
        let fix = "if this machine has one, check that Device Manager shows it and install AMD's Adrenalin driver; \
                   to build without one, set GGML_GPU_TARGETS";
        found
            .problems
            .push(Problem::error(ProblemKind::NoGpu, message, fix));
    }
    found
}

fn device_list(probe: &Probe) -> Option<Vec<Gpu>> {
    let pnputil = probe.program(&probe.system32(), "pnputil")?;
    let text = probe.run(&pnputil, |command| {
        command.args(["/enum-devices", "/class", "Display", "/connected"]);
    })?;
    let mut gpus = parse_pnputil(&text);
    if !gpus.is_empty() {
        add_memory_sizes(probe, &mut gpus);
    }
    Some(gpus)
}

fn amd_device_id(text: &str) -> Option<u16> {
    let text = text.to_ascii_uppercase();
    u16::from_str_radix(text.split_once("VEN_1002&DEV_")?.1.get(..4)?, 16).ok()
}

/// The labels are translated, so this goes by position: the description follows the instance id.
fn parse_pnputil(text: &str) -> Vec<Gpu> {
    let next_lines = text.lines().skip(1).chain([""]);
    let device = |(line, next): (&str, &str)| {
        let description = next
            .split_once([':', '：'])
            .map(|(_, description)| description);
        let mut gpu = Gpu::new(GpuSource::DeviceList, None, Some(amd_device_id(line)?));
        // A name is weaker evidence than an id, and counts only if it fits one chip.
        if let (None, Some([gfx])) = (&gpu.gfx, description.and_then(product).as_deref()) {
            gpu = Gpu::new(GpuSource::DeviceList, Some(gfx.clone()), gpu.device_id);
        }
        gpu.rename(description);
        Some(gpu)
    };
    text.lines().zip(next_lines).filter_map(device).collect()
}

/// The registry also remembers removed cards, so it only adds to the device list.
fn add_memory_sizes(probe: &Probe, gpus: &mut [Gpu]) -> Option<()> {
    let reg = probe.program(&probe.system32(), "reg")?;
    let query = |value: &str| {
        probe.run(&reg, |command| {
            command.args(["query", DISPLAY_CLASS_KEY, "/s", "/v", value]);
        })
    };
    let (ids, sizes) = (
        query("MatchingDeviceId")?,
        query("HardwareInformation.qwMemorySize")?,
    );
    for gpu in gpus {
        let mut keys = registry_values(&ids).filter(|(_, id)| amd_device_id(id) == gpu.device_id);
        let size =
            keys.find_map(|(key, _)| registry_values(&sizes).find(|(other, _)| *other == key));
        gpu.memory.dedicated =
            size.and_then(|(_, size)| u64::from_str_radix(size.strip_prefix("0x")?, 16).ok());
    }
    Some(())
}

/// Each key that `reg query` prints, with the data of the value on the next line.
fn registry_values(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text
        .lines()
        .zip(text.lines().skip(1))
        .filter(|(key, _)| key.starts_with("HKEY_"));
    pairs.filter_map(|(key, value)| Some((key, value.split_whitespace().nth(2)?)))
}

/// The tools are run from the install itself: a venv's launchers would unpack the wheels.
fn runtime_list(probe: &Probe, install: &Install) -> Option<Vec<Gpu>> {
    let ask = |name, parse: fn(&str) -> Vec<Gpu>| {
        let mut dirs = install
            .library_dirs
            .iter()
            .map(AsRef::as_ref)
            .chain(install.compiler_dir());
        let program = dirs.find_map(|dir| probe.program(dir, name))?;
        let gpus = parse(&probe.run(&program, |command| clear_gpu_variables(probe, command))?);
        if gpus.is_empty() {
            probe.skip(&program, "listed no GPU");
        }
        Some(gpus).filter(|gpus| !gpus.is_empty())
    };
    ask("hipInfo", parse_hip_info)
        .or_else(|| ask("offload-arch", parse_offload_arch))
        .or_else(|| ask("amdgpu-arch", parse_offload_arch))
}

fn parse_offload_arch(text: &str) -> Vec<Gpu> {
    text.lines()
        .filter_map(Gfx::parse)
        .map(|gfx| Gpu::new(GpuSource::OffloadArch, Some(gfx), None))
        .collect()
}

fn parse_hip_info(text: &str) -> Vec<Gpu> {
    let device = |text: &str| {
        let gfx = Gfx::parse(labelled(text, "gcnArchName:")?)?;
        let mut gpu = Gpu::new(GpuSource::HipInfo, Some(gfx), None);
        gpu.rename(labelled(text, "Name:"));
        gpu.integrated |= labelled(text, "isIntegrated:") == Some("1");
        let number = |label| labelled(text, label)?.parse::<u8>().ok();
        gpu.pci_address = number("pciBusID:").map(|bus| {
            PciAddress::new(
                number("pciDomainID:").unwrap_or(0).into(),
                bus,
                number("pciDeviceID:").unwrap_or(0),
                0,
            )
        });
        // It says GB and means GiB. An integrated GPU's figure includes shared memory.
        let gib = labelled(text, "totalGlobalMem:")
            .and_then(|size| size.strip_suffix(" GB")?.parse::<f64>().ok());
        gpu.memory.dedicated = gib
            .filter(|gib| *gib > 0.0 && !gpu.integrated)
            .map(|gib| (gib * f64::from(1 << 30)) as u64);
        Some(gpu)
    };
    text.split("\ndevice#").filter_map(device).collect()
}

/// The runtime's GPUs in its order, then those that it missed. On a conflict the PCI id wins.
fn merge(mut listed: Vec<Gpu>, of_runtime: Vec<Gpu>) -> Gpus {
    let summary = format!(
        "Windows lists {}, but {} lists {}",
        list(&listed),
        of_runtime[0].source,
        list(&of_runtime)
    );
    let mut take =
        |wanted: &dyn Fn(&Gpu) -> bool| listed.iter().position(wanted).map(|at| listed.remove(at));
    let exact: Vec<_> = of_runtime
        .iter()
        .map(|gpu| take(&|other| other.gfx == gpu.gfx))
        .collect();
    let mut gpus = Vec::new();
    let mut disagree = false;
    for (mut gpu, exact) in of_runtime.into_iter().zip(exact) {
        let twin = exact
            .or_else(|| take(&|other| other.gfx.is_none()))
            .or_else(|| take(&|other| other.integrated == gpu.integrated));
        disagree |= twin
            .as_ref()
            .is_none_or(|twin| twin.gfx.is_some() && twin.gfx != gpu.gfx);
        if let Some(twin) = twin {
            gpu.gfx = twin.gfx.or(gpu.gfx);
            gpu.effective_gfx.clone_from(&gpu.gfx);
            gpu.memory.dedicated = twin.memory.dedicated.or(gpu.memory.dedicated);
            gpu.name = twin.name;
        }
        gpus.push(gpu);
    }
    disagree |= listed.iter().any(|missed| missed.gfx.is_some());
    gpus.extend(listed);
    let fix = "the device list is taken as right. Update AMD's Adrenalin driver; if HIP still misses the GPU, \
               try TheRock's wheels or another HIP SDK. GGML_GPU_TARGETS overrules both lists";
    Gpus {
        gpus,
        problems: Vec::from_iter(
            disagree.then(|| Problem::warning(ProblemKind::SourcesDisagree, summary, fix)),
        ),
    }
}
