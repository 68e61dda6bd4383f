//! WSL2, where the GPU is behind `/dev/dxg` and only the runtime can name it.

use std::path::PathBuf;

use super::tools::{clear_gpu_variables, labelled};
use super::{Gpu, GpuSource, Gpus, sysfs};
use crate::probe::Probe;
use crate::{Gfx, Install, Problem, ProblemKind, Version};

const DETECTION: &str = "HSA_ENABLE_DXG_DETECTION";
const DETECTS_BY_DEFAULT: Version = Version::new(7, 13, 0);

pub(super) fn is_wsl(probe: &Probe) -> bool {
    let names_microsoft = |file| {
        probe
            .read(&probe.path(file))
            .is_some_and(|text| text.to_lowercase().contains("microsoft"))
    };
    sysfs::topology(probe).is_none()
        && (probe.exists(&probe.path("/dev/dxg"))
            || ["/proc/sys/kernel/osrelease", "/proc/version"]
                .into_iter()
                .any(names_microsoft))
}

pub(super) fn discover(probe: &Probe, installs: &[Install]) -> Gpus {
    if !probe.exists(&probe.path("/dev/dxg")) {
        let problem = Problem::error(
            ProblemKind::NoDeviceAccess,
            "this is WSL, but /dev/dxg, its way to the GPU, does not exist",
            "install AMD's Adrenalin driver in Windows and run `wsl --update` there; \
             start a container with `--device /dev/dxg -v /usr/lib/wsl:/usr/lib/wsl`",
        );
        return Gpus {
            problems: vec![problem],
            ..Gpus::default()
        };
    }
    let tools = rocminfo_programs(probe, installs);
    let answer_of = |tool: &PathBuf| {
        let output = probe.run(tool, |command| {
            clear_gpu_variables(probe, command);
            command.env(DETECTION, "1");
        });
        output
            .map(|text| parse_rocminfo(&text))
            .filter(|gpus| !gpus.is_empty())
    };
    let gpus = tools.iter().find_map(answer_of).unwrap_or_default();
    let mut problems = Vec::from_iter(detection_is_off(probe, installs.first()));
    if gpus.is_empty() {
        let state = match (probe.host.runs_programs, tools.is_empty()) {
            (false, _) => "no program may be run",
            (true, true) => "it is not installed",
            (true, false) => "it listed none",
        };
        problems.push(Problem::error(
            ProblemKind::NoGpu,
            format!("no AMD GPU was found: on WSL2 only `rocminfo` can tell what is behind /dev/dxg, and {state}"),
            "install AMD's Adrenalin driver in Windows, and ROCm 7.2.1 or later with librocdxg in WSL; \
             to build without that, set GGML_GPU_TARGETS",
        ));
    }
    Gpus {
        gpus,
        problems,
        is_complete: false,
    }
}

fn rocminfo_programs(probe: &Probe, installs: &[Install]) -> Vec<PathBuf> {
    let of_installs = installs
        .iter()
        .flat_map(|install| &install.prefixes)
        .cloned();
    let prefixes = of_installs
        .chain(probe.path_var("ROCM_PATH"))
        .chain([probe.path("/opt/rocm")]);
    let dirs = prefixes
        .map(|prefix| prefix.join("bin"))
        .chain(probe.path_list(probe.host.unwatched_var("PATH")));
    let mut programs = Vec::new();
    for program in dirs.filter_map(|dir| probe.canonical(&probe.program(&dir, "rocminfo")?)) {
        if !programs.contains(&program) {
            programs.push(program);
        }
    }
    programs
}

fn detection_is_off(probe: &Probe, install: Option<&Install>) -> Option<Problem> {
    let needs_variable = install.is_some_and(|install| {
        install
            .rocm_version
            .is_some_and(|version| version < DETECTS_BY_DEFAULT)
            && install
                .library_dirs
                .iter()
                .any(|dir| probe.has(dir, "librocdxg.so*"))
    });
    let message = match probe.host.var(DETECTION) {
        Some("0") => format!("{DETECTION}=0 stops the runtime from looking for a GPU on WSL2"),
        None if needs_variable => {
            format!("on WSL2, ROCm before 7.13 finds no GPU unless {DETECTION} is 1")
        }
        _ => return None,
    };
    Some(Problem::error(
        ProblemKind::HiddenGpu,
        message,
        format!("run `export {DETECTION}=1`"),
    ))
}

fn parse_rocminfo(text: &str) -> Vec<Gpu> {
    let agent_as_gpu = |(node, agent): (usize, &str)| {
        labelled(agent, "Device Type:").filter(|kind| *kind == "GPU")?;
        let mut gpu = Gpu::new(
            GpuSource::Rocminfo,
            labelled(agent, "Name:").and_then(Gfx::parse),
            None,
        );
        gpu.rename(labelled(agent, "Marketing Name:"));
        gpu.node = Some(node);
        gpu.uuid = labelled(agent, "Uuid:")
            .filter(|uuid| *uuid != "GPU-XX")
            .map(str::to_owned);
        // The first pool is the GPU's own memory: `Size: 25149440(0x17fc000) KB`.
        let size = agent
            .split_once("Pool Info:")
            .and_then(|(_, pools)| labelled(pools, "Size:"));
        gpu.memory.dedicated = size.and_then(|size| {
            size.split('(')
                .next()?
                .parse::<u64>()
                .ok()?
                .checked_mul(1024)
        });
        Some(gpu)
    };
    text.split("\nAgent ")
        .skip(1)
        .enumerate()
        .filter_map(agent_as_gpu)
        .collect()
}
