//! Windows's GPUs. The device list is complete, but only HIP knows its own order, and each of
//! HIP's tools has been seen to miss or misname a GPU. So both are asked, and compared.

use super::tools::{clear_gpu_variables, labelled};
use super::{Gpu, GpuSource, Gpus, PciAddress};
use crate::probe::Probe;
use crate::problem::list;
use crate::target::product;
use crate::{Gfx, Install, Problem, ProblemKind};

const CONTROL_SET: &str = r"HKLM\SYSTEM\CurrentControlSet";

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
            ..Gpus::default()
        },
    };
    found.is_complete = was_listed;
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
    // The labels are translated, so this goes by position: the description follows the instance id.
    let values: Vec<&str> = text
        .lines()
        .map(|line| {
            line.split_once([':', '：'])
                .map_or("", |(_, value)| value.trim())
        })
        .collect();
    Some(
        values
            .windows(2)
            .filter_map(|pair| listed_gpu(probe, pair[0], pair[1]))
            .collect(),
    )
}

fn listed_gpu(probe: &Probe, instance: &str, description: &str) -> Option<Gpu> {
    let upper = instance.to_ascii_uppercase();
    let device_id = u16::from_str_radix(upper.split_once("VEN_1002&DEV_")?.1.get(..4)?, 16).ok()?;
    let mut gpu = Gpu::new(GpuSource::DeviceList, None, Some(device_id));
    // A name is weaker evidence than an id, and counts only if it fits one chip.
    if let (None, Some([gfx])) = (&gpu.gfx, product(description).as_deref()) {
        gpu = Gpu::new(GpuSource::DeviceList, Some(gfx.clone()), Some(device_id));
    }
    gpu.rename(Some(description));
    let device = registry_key(probe, &format!(r"Enum\{instance}")).unwrap_or_default();
    gpu.pci_address = registry_value(&device, "LocationInformation").and_then(location);
    gpu.memory.dedicated = registry_value(&device, "Driver").and_then(|driver| {
        let settings = registry_key(probe, &format!(r"Control\Class\{driver}"))?;
        let size = registry_value(&settings, "HardwareInformation.qwMemorySize")?;
        u64::from_str_radix(size.strip_prefix("0x")?, 16)
            .ok()
            .filter(|size| *size > 0)
    });
    Some(gpu)
}

fn registry_key(probe: &Probe, key: &str) -> Option<String> {
    probe.run(&probe.program(&probe.system32(), "reg")?, |command| {
        command.arg("query").arg(format!(r"{CONTROL_SET}\{key}"));
    })
}

/// `reg query` prints a line of name, type and data for each value.
fn registry_value<'t>(key: &'t str, name: &str) -> Option<&'t str> {
    let (_, data) = labelled(key, &format!("{name}    REG_"))?.split_once(' ')?;
    Some(data.trim())
}

/// In every language, the text ends with the bus, the device and the function: `...;(3,0,0)`.
fn location(text: &str) -> Option<PciAddress> {
    let mut numbers = text
        .rsplit(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok());
    let (function, device, bus) = (numbers.next()?, numbers.next()?, numbers.next()?);
    Some(PciAddress::new(0, bus, device, function))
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
        .map(|gpu| {
            take(&|other| match (other.pci_address, gpu.pci_address) {
                (Some(theirs), Some(ours)) => theirs.card() == ours.card(),
                _ => other.gfx == gpu.gfx,
            })
        })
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
            gpu.pci_address = gpu.pci_address.or(twin.pci_address);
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
        is_complete: true,
    }
}
