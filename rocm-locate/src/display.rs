//! The report, for a terminal.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use crate::problem::list;
use crate::{Gpu, Install, Problem, Report, Severity};

/// The text that `rocm-locate` prints. Its layout may change; programs should use the JSON.
impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        heading(f, "GPUs", self.gpus().is_empty())?;
        self.gpus().iter().try_for_each(|gpu| write_gpu(f, gpu))?;

        heading(f, "\nROCm installs, best first", self.installs().is_empty())?;
        let chosen = self.install().ok();
        for install in self.installs() {
            write_install(f, install, chosen == Some(install))?;
            let is_shown_below = |problem: &&Problem| {
                self.problems()
                    .iter()
                    .any(|shown| shown.diagnostic.cause.ends_with(&problem.diagnostic.cause))
            };
            install
                .problems()
                .iter()
                .filter(|problem| !is_shown_below(problem))
                .try_for_each(|problem| write_problem(f, "    ", problem))?;
        }

        heading(f, "\nTargets to build for", self.targets().is_empty())?;
        if !self.targets().is_empty() {
            writeln!(f, "  {}", list(self.targets()))?;
        }
        if !self.skipped().is_empty() {
            writeln!(f, "\nSkipped")?;
        }
        for skipped in self.skipped() {
            writeln!(f, "  {}: {}", skipped.path().display(), skipped.reason())?;
        }
        heading(f, "\nProblems", self.problems().is_empty())?;
        self.problems()
            .iter()
            .try_for_each(|problem| write_problem(f, "  ", problem))
    }
}

fn heading(f: &mut Formatter<'_>, title: &str, is_empty: bool) -> fmt::Result {
    writeln!(f, "{title}{}", if is_empty { "\n  none" } else { "" })
}

fn field(f: &mut Formatter<'_>, label: &str, value: Option<impl Display>) -> fmt::Result {
    let value = value
        .map(|value| value.to_string())
        .filter(|value| !value.is_empty());
    value.map_or(Ok(()), |value| writeln!(f, "    {label:<11}{value}"))
}

fn write_gpu(f: &mut Formatter<'_>, gpu: &Gpu) -> fmt::Result {
    let kind = if gpu.is_integrated() {
        "integrated"
    } else {
        "discrete"
    };
    writeln!(
        f,
        "  {gpu}, {kind}{}",
        if gpu.is_visible() { "" } else { ", hidden" }
    )?;
    field(
        f,
        "runs as",
        gpu.effective_gfx().filter(|gfx| Some(*gfx) != gpu.gfx()),
    )?;
    let memory = gpu.memory();
    let pools = if gpu.is_integrated() {
        vec![
            (memory.dedicated, "carve-out"),
            (memory.shared, "GTT"),
            (memory.system, "system"),
        ]
    } else {
        vec![(memory.dedicated, "VRAM")]
    };
    let sizes = pools.into_iter().filter_map(|(bytes, name)| {
        Some(format!(
            "{:.1} GiB {name}",
            bytes? as f64 / f64::from(1 << 30)
        ))
    });
    field(f, "memory", Some(list(sizes)))?;
    field(f, "HIP device", gpu.hip_index())?;
    field(f, "PCI", gpu.pci_address())?;
    field(f, "found by", Some(gpu.source()))
}

fn write_install(f: &mut Formatter<'_>, install: &Install, is_chosen: bool) -> fmt::Result {
    let state = match (is_chosen, install.is_usable()) {
        (true, _) => "chosen",
        (false, true) => "usable",
        (false, false) => "not usable",
    };
    writeln!(
        f,
        "  {} ({}), {state}",
        install.root().display(),
        install.kind()
    )?;
    let versions = [
        ("ROCm", install.rocm_version()),
        ("HIP", install.hip_version()),
    ];
    field(
        f,
        "version",
        Some(list(versions.into_iter().filter_map(|(name, version)| {
            Some(format!("{name} {}", version?))
        }))),
    )?;
    field(f, "found by", Some(install.origin()))?;
    if is_chosen {
        let dirs = |dirs: &[PathBuf]| Some(list(dirs.iter().map(|dir| dir.display())));
        field(f, "compiler", install.compiler().map(Path::display))?;
        field(f, "bitcode", install.bitcode_dir().map(Path::display))?;
        field(
            f,
            "CMake",
            install
                .cmake_packages()
                .find(|(name, _)| *name == "hip")
                .map(|(_, dir)| dir.display()),
        )?;
        field(f, "headers", dirs(install.include_dirs()))?;
        field(f, "libraries", dirs(install.library_dirs()))?;
        field(
            f,
            "rocBLAS",
            install.rocblas_kernel_dir().map(Path::display),
        )?;
    }
    field(f, "kernels", Some(list(install.kernel_targets())))
}

fn write_problem(f: &mut Formatter<'_>, indent: &str, problem: &Problem) -> fmt::Result {
    let label = match problem.severity() {
        Severity::Error => "error",
        Severity::Warning => "warning",
    };
    writeln!(
        f,
        "{indent}{label}: {}\n{indent}  fix: {}",
        problem.message(),
        problem.fix()
    )
}
