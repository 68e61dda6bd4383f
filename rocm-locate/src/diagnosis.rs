//! Findings that need more than one install's own files: its targets, its host, its neighbours.

use std::path::{Path, PathBuf};

use crate::install::advice;
use crate::install::pip::Pip;
use crate::probe::{Probe, file_name, value_of};
use crate::problem::{list, unset};
use crate::{
    Gfx, Gpus, Install, InstallKind, PackageManager, Problem, ProblemKind, Version, kernels,
};

/// Variables that lead clang, CMake or the loader to a part of some install.
const TOOL_VARIABLES: [&str; 4] = [
    "HIP_PATH",
    "HIP_DEVICE_LIB_PATH",
    "HIP_CLANG_PATH",
    "HIPCXX",
];

pub(crate) fn of_install(
    probe: &Probe,
    install: &Install,
    targets: &[Gfx],
    gpus: &Gpus,
) -> Vec<Problem> {
    let is_rocm_7 = install.hip_version.is_some_and(|hip| hip.major() >= 7);
    let (dropped, kept): (Vec<Gfx>, Vec<Gfx>) =
        (targets.iter().cloned()).partition(|target| is_rocm_7 && target.predates_rocm_7());
    let targets = &kept;
    let findings = [
        dropped_gpus(install, &dropped, targets, gpus),
        no_kernels(probe, install, targets, gpus),
        no_kernel_packs(probe, install, targets),
        shadowed_runtime(probe, install),
        foreign_pytorch(probe, install),
    ];
    findings.into_iter().flatten().collect()
}

pub(crate) fn of_surroundings(probe: &Probe, chosen: &Install, others: &[Install]) -> Vec<Problem> {
    let mut problems = stray_variables(probe, chosen, others);
    problems.extend(distribution_headers(chosen, others));
    problems.extend(missing_cxx_headers(probe));
    problems
}

pub(crate) fn of_targets(targets: &[Gfx], gpus: &Gpus) -> Vec<Problem> {
    let is_present = |target: &Gfx| {
        gpus.iter()
            .filter_map(|gpu| gpu.effective_gfx())
            .any(|gfx| target.runs_on(gfx))
    };
    let mut problems = Vec::new();
    for target in targets
        .iter()
        .filter(|target| !target.is_known() && !is_present(target))
    {
        problems.push(Problem::warning(
            ProblemKind::UnknownTarget,
            format!("{target} is well formed, but is not a target that this program knows"),
            "check its spelling; if it is a new GPU, there is nothing to do",
        ));
    }
    let own = gpus.default_targets();
    if !own.is_empty() && !targets.is_empty() && !targets.iter().any(is_present) {
        problems.push(Problem::warning(
            ProblemKind::TargetMismatch,
            format!(
                "code for {} does not run on this machine's {}",
                list(targets),
                list(&own)
            ),
            format!(
                "unless the build is for another machine, add {} to GGML_GPU_TARGETS",
                list(&own)
            ),
        ));
    }
    problems
}

fn dropped_gpus(install: &Install, dropped: &[Gfx], kept: &[Gfx], gpus: &Gpus) -> Option<Problem> {
    let hip = install.hip_version.filter(|_| !dropped.is_empty())?;
    let mut message = format!(
        "HIP {hip} in {} no longer starts on {}, which ROCm 7 dropped",
        install.root.display(),
        list(dropped)
    );
    // Until 7.3, the runtime gives up on meeting such a GPU, and does not pass over it.
    let is_here = (gpus.iter().filter_map(|gpu| gpu.gfx())).any(|gfx| dropped.contains(gfx));
    let stops_the_rest = is_here && !kept.is_empty() && hip < Version::new(7, 3, 0);
    if stops_the_rest {
        message += ", nor on any other GPU in the same machine";
    }
    let finding = if kept.is_empty() || stops_the_rest {
        Problem::error
    } else {
        Problem::warning
    };
    Some(finding(ProblemKind::DroppedGpu, message, advice::VULKAN))
}

fn no_kernels(probe: &Probe, install: &Install, targets: &[Gfx], gpus: &Gpus) -> Option<Problem> {
    let missing: Vec<Gfx> = targets
        .iter()
        .filter(|target| !install.serves(target))
        .cloned()
        .collect();
    let has_none = install.kernel_targets().is_empty();
    // An install that has no rocBLAS at all is reported as incomplete.
    let is_incomplete = !install.is_usable() || install.has(ProblemKind::NoBlas);
    let lacks_rocblas = has_none && is_incomplete && install.kind != InstallKind::TheRockWheels;
    if missing.is_empty() && !has_none || lacks_rocblas {
        return None;
    }
    let place = install
        .rocblas_kernel_dir()
        .unwrap_or(&install.root)
        .display();
    let wanted = if missing.is_empty() {
        "any GPU".to_owned()
    } else {
        list(&missing)
    };
    let others = if has_none {
        String::new()
    } else {
        format!("; it has them for {}", list(install.kernel_targets()))
    };
    let message = format!(
        "rocBLAS has no kernels for {wanted} in {place}, and aborts at its first matrix product{others}"
    );

    let mut fix = if probe.path_var("ROCBLAS_TENSILE_LIBPATH").is_some() {
        format!(
            "ROCBLAS_TENSILE_LIBPATH names that folder: correct it, or {}",
            unset(probe.host.os, "ROCBLAS_TENSILE_LIBPATH")
        )
    } else {
        get_kernels(probe, install, &missing)
    };
    if let ([target], false) = (&missing[..], probe.is_windows()) {
        fix.extend(stand_in(install, target, gpus));
    }
    fix += advice::BUILTIN_BLAS;
    Some(Problem::warning(ProblemKind::NoKernels, message, fix))
}

fn get_kernels(probe: &Probe, install: &Install, missing: &[Gfx]) -> String {
    let is_per_family = |prefix: &PathBuf| {
        file_name(prefix).starts_with("_rocm_sdk_libraries_gfx")
            || file_name(prefix).ends_with("_custom")
    };
    if install.kind != InstallKind::TheRockWheels
        || install.prefixes.iter().any(is_per_family)
        || missing.iter().any(advice::lacks_wheel)
    {
        return format!(
            "get a ROCm that has them: {}",
            advice::install_rocm(probe, missing)
        );
    }
    let extras = if missing.is_empty() {
        "device-<gfx>".to_owned()
    } else {
        advice::device_extras(missing)
    };
    format!(
        "add the device wheel: {}",
        Pip::of(probe, install).install(&extras)
    )
}

/// On Linux, an RDNA2 or RDNA3 chip can often run the code of its generation's largest.
fn stand_in(install: &Install, target: &Gfx, gpus: &Gpus) -> Option<String> {
    let name = match target.architecture()? {
        "RDNA2" => "gfx1030",
        "RDNA3" => "gfx1100",
        _ => return None,
    };
    let sibling = Gfx::parse(name).filter(|sibling| install.serves(sibling))?;
    let node = gpus
        .iter()
        .find(|gpu| gpu.gfx() == Some(target))
        .and_then(|gpu| gpu.node)
        .filter(|_| gpus.len() > 1);
    let suffix = node.map(|node| format!("_{node}")).unwrap_or_default();
    Some(format!(
        "; or build for {sibling} and run with HSA_OVERRIDE_GFX_VERSION{suffix}={}, which AMD does not support",
        sibling.dotted()?
    ))
}

/// A multi-arch build keeps the rest of rocBLAS's device code in packs.
fn no_kernel_packs(probe: &Probe, install: &Install, targets: &[Gfx]) -> Option<Problem> {
    let manifest = probe
        .read(&install.root.join("share/therock/therock_manifest.json"))
        .unwrap_or_default();
    if install.kernel_pack_dir().is_none()
        && value_of(&manifest, "KPACK_SPLIT_ARTIFACTS") != Some("true")
    {
        return None;
    }
    let packs = install
        .kernel_pack_dir()
        .map(|dir| probe.find(dir, "blas_lib_*.kpack"))
        .unwrap_or_default();
    let packed: Vec<Gfx> = packs
        .iter()
        .filter_map(|pack| kernels::file_target(file_name(pack).as_ref()))
        .collect();
    let lacks_pack =
        |target: &&Gfx| install.serves(target) && !packed.iter().any(|gfx| target.runs_on(gfx));
    let missing: Vec<Gfx> = targets.iter().filter(lacks_pack).cloned().collect();
    let names = list(
        missing
            .iter()
            .map(|gfx| format!(".kpack/blas_lib_{gfx}.kpack")),
    );
    let fix = match install.kind {
        InstallKind::TheRockWheels => {
            Pip::of(probe, install).install_again(&advice::device_extras(&missing))
        }
        kind => advice::reinstall(kind).to_owned(),
    };
    let message = format!(
        "the ROCm in {} lacks {names}, so some kernels fail with hipErrorInvalidImage",
        install.root.display()
    );
    (!missing.is_empty()).then(|| Problem::warning(ProblemKind::NoKernels, message, fix))
}

fn shadowed_runtime(probe: &Probe, install: &Install) -> Option<Problem> {
    if !probe.is_windows() {
        return None;
    }
    // The first page holds the link time and the checksum, so it tells two builds apart.
    let identity = |file: &Path| Some((probe.metadata(file)?.len(), probe.head(file, 4096)?));
    let own = install
        .library_dirs
        .iter()
        .find_map(|dir| probe.first(dir, &["amdhip64*.dll"]))?;
    let of_driver = probe
        .first(&probe.system32(), &[&file_name(&own)])
        .filter(|file| identity(file) != identity(&own))?;
    Some(Problem::warning(
        ProblemKind::ShadowedRuntime,
        format!(
            "the display driver's {} shadows {}: Windows searches System32 before PATH",
            of_driver.display(),
            own.display()
        ),
        format!(
            "load the install's copy by its full path, as llama-hip does, or copy {}, amd_comgr*.dll and any rocm_kpack.dll \
             beside the program; if that copy finds no GPU, use the driver's",
            file_name(&own)
        ),
    ))
}

/// PyTorch's wheels name the ROCm that they were built with: `torch-2.9.0+rocm7.10.0a20251124`.
fn foreign_pytorch(probe: &Probe, install: &Install) -> Option<Problem> {
    let site = install
        .root
        .parent()
        .filter(|_| install.kind == InstallKind::TheRockWheels)?;
    let torch = file_name(&probe.first(site, &["torch-*.dist-info"])?);
    let built_with = Version::parse(torch.split_once("+rocm")?.1)?;
    let installed = install
        .rocm_version
        .filter(|version| version.release() != built_with.release())?;
    let message = format!(
        "different ROCm releases are mixed in {}: PyTorch was built with {built_with}, but the wheels are {installed}",
        site.display()
    );
    Some(Problem::warning(
        ProblemKind::MixedReleases,
        message,
        advice::reinstall(install.kind),
    ))
}

fn stray_variables(probe: &Probe, chosen: &Install, others: &[Install]) -> Vec<Problem> {
    let owns = |install: &Install, path: &Path| {
        install
            .prefixes
            .iter()
            .any(|prefix| path.starts_with(prefix))
    };
    let tool_paths = TOOL_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name, probe.path_var(name)?)));
    let loader_paths = probe
        .path_list(probe.host.unwatched_var("LD_LIBRARY_PATH"))
        .into_iter()
        .filter(|dir| probe.has(dir, "libamdhip64.so*"));
    let stray = |(name, path): (&str, PathBuf)| {
        let path = probe.canonical(&path).filter(|path| !owns(chosen, path))?;
        let other = others.iter().find(|other| owns(other, &path))?;
        let fix = match name {
            "LD_LIBRARY_PATH" => format!("take {} out of {name}", path.display()),
            _ => format!(
                "{}, or take the whole environment from `rocm-locate --env`",
                unset(probe.host.os, name)
            ),
        };
        let message = format!(
            "{name} leads into {}, but {} is the install in use, so two ROCm installs can get mixed",
            other.root.display(),
            chosen.root.display()
        );
        Some(Problem::warning(ProblemKind::MixedReleases, message, fix))
    };
    tool_paths
        .chain(loader_paths.map(|dir| ("LD_LIBRARY_PATH", dir)))
        .filter_map(stray)
        .collect()
}

fn distribution_headers(chosen: &Install, others: &[Install]) -> Option<Problem> {
    let system = others.iter().find(|install| install.kind.is_in_usr())?;
    let version = system
        .hip_version
        .filter(|version| chosen.hip_version.map(Version::release) != Some(version.release()))?;
    let (theirs, ours) = (
        system.include_dirs().first()?.display(),
        chosen.include_dirs().first()?.display(),
    );
    Some(Problem::warning(
        ProblemKind::MixedReleases,
        format!(
            "the distribution's HIP {version} headers in {theirs} can get mixed into a build with {}",
            chosen.root.display()
        ),
        format!(
            "if a build fails in those headers, remove the distribution's HIP development package, or put {ours} first with -I"
        ),
    ))
}

/// clang takes the C++ library of the newest GCC, whether or not its headers are installed.
fn missing_cxx_headers(probe: &Probe) -> Option<Problem> {
    let usr = probe.path("/usr");
    let mut gccs = probe.find(&usr, "lib/gcc/*-linux-gnu/*");
    gccs.extend(probe.find(&usr, "lib*/gcc/*-linux/*"));
    let newest = gccs
        .iter()
        .find(|dir| probe.has(dir, "crtbegin.o"))
        .or(gccs.first())?;
    let version = file_name(newest);
    let own_headers = probe.first(newest, &["include/c++", "include/g++-v*"]);
    if probe.has(&usr, &format!("include/c++/{version}")) || own_headers.is_some() {
        return None;
    }
    let manager = PackageManager::of(probe).unwrap_or(PackageManager::Apt);
    let command = manager.install_cxx_headers(&version);
    Some(Problem::warning(
        ProblemKind::MissingCxxHeaders,
        format!(
            "GCC {version} is the newest here, but its C++ headers are not installed, so clang can fail with \"'cmath' file not found\""
        ),
        format!("run `{command}`"),
    ))
}
