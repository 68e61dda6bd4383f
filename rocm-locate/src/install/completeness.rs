//! Whether an install has all that a build needs, for this CPU.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Install;
use super::advice::{self, Component};
use crate::probe::Probe;
use crate::problem::list;
use crate::{Arch, Problem, ProblemKind, Severity};

/// Each component's name in `include/` and `cmake/`, its header and its library.
const LIBRARIES: [(Component, &str, &str, &str); 3] = [
    (Component::Hip, "hip", "hip/hip_runtime.h", "amdhip64"),
    (
        Component::HipBlas,
        "hipblas",
        "hipblas/hipblas.h",
        "hipblas",
    ),
    (
        Component::RocBlas,
        "rocblas",
        "rocblas/rocblas.h",
        "rocblas",
    ),
];

/// CMake packages that only some releases need: who would ask for each, and in which file.
const DEPENDENCIES: [(Component, &str, &str, &str); 4] = [
    (
        Component::HipBlasCommon,
        "hipblas-common",
        "hipblas",
        "hipblas-config.cmake",
    ),
    (
        Component::Bitcode,
        "AMDDeviceLibs",
        "hip",
        "hip-config-amd.cmake",
    ),
    (Component::Comgr, "amd_comgr", "hip", "hip-config-amd.cmake"),
    (
        Component::HsaRuntime,
        "hsa-runtime64",
        "hip",
        "hip-config-amd.cmake",
    ),
];

/// The shared library `name` in `dir`, under any of the names that releases have given it.
pub(super) fn library(probe: &Probe, dir: &Path, name: &str) -> Option<PathBuf> {
    if probe.is_windows() {
        probe.first(
            dir,
            &[
                &format!("{name}.dll"),
                &format!("lib{name}.dll"),
                &format!("{name}_*.dll"),
            ],
        )
    } else {
        probe.first(dir, &[&format!("lib{name}.so"), &format!("lib{name}.so.*")])
    }
}

fn library_of(probe: &Probe, install: &Install, name: &str) -> Option<PathBuf> {
    install
        .library_dirs
        .iter()
        .find_map(|dir| library(probe, dir, name))
}

pub(super) fn missing_parts(probe: &Probe, install: &Install) -> Vec<Problem> {
    let mut missing: Vec<(Component, String)> = Vec::new();
    let mut need = |present: bool, component, what: String| {
        missing.extend((!present).then_some((component, what)))
    };
    let has_package = |name: &str| install.cmake_packages.contains_key(name);

    need(
        install.compiler.is_some(),
        Component::Compiler,
        "the clang++ compiler".to_owned(),
    );
    need(
        install.bitcode_dir.is_some(),
        Component::Bitcode,
        "the device library bitcode (ocml.bc, ockl.bc)".to_owned(),
    );
    for (component, package, header, name) in LIBRARIES {
        need(
            install
                .include_dirs
                .iter()
                .any(|dir| probe.has(dir, header)),
            component,
            format!("the header {header}"),
        );
        need(
            has_package(package),
            component,
            format!("{package}-config.cmake"),
        );
        // Some HIP SDKs leave the runtime to the display driver.
        let from_driver = || {
            probe.is_windows()
                && component == Component::Hip
                && library(probe, &probe.system32(), name).is_some()
        };
        need(
            library_of(probe, install, name).is_some() || from_driver(),
            component,
            format!("the {name} library"),
        );
    }
    need(
        probe.is_windows() || has_package("hip-lang"),
        Component::Hip,
        "hip-lang-config.cmake".to_owned(),
    );
    for (component, package, asker, file) in DEPENDENCIES {
        // HIP's file asks for its three on Linux alone.
        if has_package(package) || probe.is_windows() && asker == "hip" {
            continue;
        }
        let text = install
            .cmake_packages
            .get(asker)
            .and_then(|dir| probe.read(&dir.join(file)))
            .unwrap_or_default();
        let is_asked_for = text.lines().any(|line| {
            line.trim_start()
                .starts_with(&format!("find_dependency({package}"))
        });
        need(
            !is_asked_for,
            component,
            format!("the CMake package {package}"),
        );
    }

    let (optional, required): (Vec<_>, Vec<_>) = missing
        .into_iter()
        .partition(|(component, _)| component.is_blas() && !probe.host.requires_blas);
    let problems = [
        wrong_architecture(probe, install),
        lack(probe, install, ProblemKind::MissingComponent, &required),
        lack(probe, install, ProblemKind::NoBlas, &optional)
            .map(|problem| problem.with_severity(Severity::Warning)),
    ];
    problems.into_iter().flatten().collect()
}

fn lack(
    probe: &Probe,
    install: &Install,
    kind: ProblemKind,
    missing: &[(Component, String)],
) -> Option<Problem> {
    if missing.is_empty() {
        return None;
    }
    let components: BTreeSet<Component> = missing.iter().map(|(component, _)| *component).collect();
    let mut fix = advice::add_components(probe, install, &components);
    if components.iter().all(|component| component.is_blas()) {
        fix += advice::BUILTIN_BLAS;
    }
    let message = format!(
        "the ROCm in {} lacks {}",
        install.root.display(),
        list(missing.iter().map(|(_, what)| what))
    );
    Some(Problem::error(kind, message, fix))
}

fn wrong_architecture(probe: &Probe, install: &Install) -> Option<Problem> {
    let name = |arch| match arch {
        Arch::X86_64 => Some("x86-64"),
        Arch::Aarch64 => Some("ARM64 (aarch64)"),
        Arch::Other => None,
    };
    // The compiler is not asked: a cross build has one for another CPU, and rightly.
    let runtime = library_of(probe, install, "amdhip64")?;
    let built_for =
        machine(&probe.head(&runtime, 1024)?).filter(|arch| *arch != probe.host.arch)?;
    Some(Problem::error(
        ProblemKind::WrongArchitecture,
        format!(
            "{} is built for {}, but this machine is {}",
            runtime.display(),
            name(built_for)?,
            name(probe.host.arch).unwrap_or("not")
        ),
        "install a ROCm that is built for this CPU: AMD's own packages and wheels are for x86-64, \
         while Debian also builds ROCm for ARM64 (`sudo apt install hipcc libhipblas-dev librocblas-dev`)",
    ))
}

/// The CPU that an ELF or PE file is for.
fn machine(header: &[u8]) -> Option<Arch> {
    let word = |at: usize| Some(u16::from_le_bytes(*header.get(at..)?.first_chunk()?));
    let code = match header {
        [0x7f, b'E', b'L', b'F', ..] => word(18)?,
        [b'M', b'Z', ..] => word(usize::from(word(0x3c)?) + 4)?,
        _ => return None,
    };
    match code {
        0x3e | 0x8664 => Some(Arch::X86_64),
        0xb7 | 0xaa64 => Some(Arch::Aarch64),
        _ => None,
    }
}
