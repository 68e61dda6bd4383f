//! The commands that fixes quote, for each operating system and kind of install.

use std::collections::BTreeSet;

use super::pip::{Pip, WHEEL_INDEX};
use crate::probe::Probe;
use crate::{Arch, Gfx, Install, InstallKind, PackageManager};

/// A part of ROCm that is packaged on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Component {
    Compiler,
    Bitcode,
    Hip,
    HipBlas,
    HipBlasCommon,
    RocBlas,
    Comgr,
    HsaRuntime,
}

impl Component {
    pub fn is_blas(self) -> bool {
        matches!(self, Self::HipBlas | Self::HipBlasCommon | Self::RocBlas)
    }
}

/// Ends a fix that is about rocBLAS.
pub(crate) const BUILTIN_BLAS: &str =
    "; llama-hip needs none of this unless GGML_HIP_BLAS=rocblas, as it has a BLAS of its own";

pub(crate) const VULKAN: &str = "use Vulkan, which needs only the driver: llama-hip builds it by itself where there is no ROCm, or with GGML_VULKAN=on";

const NIX: &str = "add `rocmPackages.clr`, `rocmPackages.hipblas` and `rocmPackages.rocblas` to the shell's `buildInputs`, and `cmake` to its `nativeBuildInputs`";

/// The packages that hold each [`Component`], in its order.
#[rustfmt::skip]
fn packages(kind: InstallKind, manager: Option<PackageManager>) -> Option<(PackageManager, &'static str)> {
    use PackageManager::{Apt, Dnf, Emerge, Image, Pacman, Zypper};
    // openSUSE's packages are built from Fedora's recipes.
    let fedora = "hipcc rocm-device-libs rocm-hip-devel hipblas-devel hipblas-common-devel rocblas-devel rocm-comgr-devel rocm-runtime-devel";
    Some(match (kind, manager) {
        // Debian's bitcode package is named after its clang, and hipcc depends on both.
        (InstallKind::Debian, _) => (Apt, "hipcc hipcc libamdhip64-dev libhipblas-dev libhipblas-common-dev librocblas-dev libamd-comgr-dev libhsa-runtime-dev"),
        (InstallKind::Fedora, Some(Image)) => (Image, fedora),
        (InstallKind::Fedora, _) => (Dnf, fedora),
        (InstallKind::Suse, _) => (Zypper, fedora),
        (InstallKind::Arch, _) => (Pacman, "rocm-llvm rocm-device-libs hip-runtime-amd hipblas hipblas-common rocblas comgr hsa-rocr"),
        (InstallKind::Gentoo, _) => (Emerge, "dev-util/hipcc dev-libs/rocm-device-libs dev-util/hip sci-libs/hipBLAS sci-libs/hipBLAS-common sci-libs/rocBLAS dev-libs/rocm-comgr dev-libs/rocr-runtime"),
        (InstallKind::Classic, Some(Apt) | None) => (Apt, "rocm-llvm rocm-device-libs hip-dev hipblas-dev hipblas-common-dev rocblas-dev comgr hsa-rocr-dev"),
        (InstallKind::Classic, Some(rpm @ (Dnf | Zypper))) => (rpm, "rocm-llvm rocm-device-libs hip-devel hipblas-devel hipblas-common-devel rocblas-devel comgr hsa-rocr-devel"),
        _ => return None,
    })
}

fn install_command(
    kind: InstallKind,
    manager: Option<PackageManager>,
    components: impl IntoIterator<Item = Component>,
) -> Option<String> {
    let (manager, names) = packages(kind, manager)?;
    let name = |component: Component| names.split(' ').nth(component as usize);
    let names = BTreeSet::from_iter(components.into_iter().filter_map(name));
    Some(manager.install(&Vec::from_iter(names).join(" ")))
}

/// The kind of install that a distribution's own packages make.
pub(super) fn own_kind(manager: PackageManager) -> InstallKind {
    match manager {
        PackageManager::Apt => InstallKind::Debian,
        PackageManager::Dnf | PackageManager::Image => InstallKind::Fedora,
        PackageManager::Zypper => InstallKind::Suse,
        PackageManager::Pacman => InstallKind::Arch,
        PackageManager::Emerge => InstallKind::Gentoo,
        PackageManager::Nix => InstallKind::Nix,
    }
}

pub(crate) fn add_components(
    probe: &Probe,
    install: &Install,
    missing: &BTreeSet<Component>,
) -> String {
    let manager = PackageManager::of(probe);
    if let Some(command) = install_command(install.kind, manager, missing.iter().copied()) {
        return format!("run `{command}`");
    }
    match install.kind {
        InstallKind::HipSdk => "run the HIP SDK's installer again, and choose the full install with its libraries and development files".to_owned(),
        InstallKind::TheRockWheels => format!("delete {}, then {}", install.root.display(), Pip::of(probe, install).install_again("libraries,devel")),
        InstallKind::TheRockPackages => "install the `amdrocm-core-sdk` package of the same release".to_owned(),
        InstallKind::Conda => format!("conda-forge's `hip` package has the compiler and HIP, but hipBLAS and rocBLAS come with AMD's wheels: {}", install_rocm(probe, &[])),
        InstallKind::Nix => NIX.to_owned(),
        _ => reinstall(install.kind).to_owned(),
    }
}

pub(crate) fn reinstall(kind: InstallKind) -> &'static str {
    match kind {
        InstallKind::TheRockWheels => {
            "make a new venv, install all of ROCm's wheels (and PyTorch, if you use it) with one pip command from one index, then run `rocm-sdk init`"
        }
        InstallKind::TheRockTarball => "unpack one whole tarball into an empty folder",
        InstallKind::HipSdk => "uninstall this HIP SDK, delete its folder, and install one version",
        _ => "remove these ROCm packages, then install all of them from one release",
    }
}

pub(crate) fn upgrade(kind: InstallKind) -> String {
    let own_way = match kind {
        InstallKind::HipSdk => "install a current HIP SDK",
        InstallKind::Debian | InstallKind::Fedora | InstallKind::Suse => {
            "move to a release of the distribution that has HIP 6.3 or later"
        }
        _ => "upgrade ROCm",
    };
    format!(
        "{own_way}, or install AMD's wheels beside it, in a venv: `pip install --index-url {WHEEL_INDEX} \"rocm[libraries,devel,device-<gfx>]\"`, then `rocm-sdk init`"
    )
}

/// The `device-<gfx>` extras that pip needs for `targets`.
pub(crate) fn device_extras(targets: &[Gfx]) -> String {
    targets
        .iter()
        .map(|gfx| format!("device-{gfx}"))
        .collect::<Vec<_>>()
        .join(",")
}

pub(crate) fn lacks_wheel(gfx: &Gfx) -> bool {
    gfx.chip().is_some_and(|chip| !chip.has_wheel)
}

/// Both ways on for a machine that has no ROCm.
pub(crate) fn without_rocm(probe: &Probe, targets: &[Gfx]) -> String {
    let rocm = install_rocm(probe, targets) + "; if ROCm is installed, set ROCM_PATH to it";
    let is_instinct = |gfx: &Gfx| gfx.architecture().is_some_and(|it| it.starts_with("CDNA"));
    if !probe.host.offers_vulkan || rocm.contains(VULKAN) || targets.iter().any(is_instinct) {
        return rocm;
    }
    format!("{VULKAN}; or for HIP, which is a download of gigabytes, {rocm}")
}

/// How to get a whole ROCm for `targets`.
pub(crate) fn install_rocm(probe: &Probe, targets: &[Gfx]) -> String {
    if !targets.is_empty() && targets.iter().all(Gfx::predates_rocm_7) {
        return format!("ROCm 7 no longer starts on this GPU; {VULKAN}");
    }
    let lacks_wheels = probe.host.arch != Arch::X86_64 || targets.iter().any(lacks_wheel);
    if lacks_wheels && probe.is_windows() {
        return format!("AMD publishes no ROCm for this GPU and CPU on Windows; {VULKAN}");
    }
    let manager = PackageManager::of(probe);
    let whole = [
        Component::Compiler,
        Component::Bitcode,
        Component::Hip,
        Component::HipBlas,
        Component::RocBlas,
    ];
    let own_kind = manager.map_or(InstallKind::Debian, own_kind);
    let Some(packages) = install_command(own_kind, manager, whole) else {
        // The wheels' programs need a loader that NixOS does not have.
        return NIX.to_owned();
    };
    if lacks_wheels {
        return format!(
            "AMD publishes no wheels for this GPU and CPU; {VULKAN}; or try the distribution's packages, \
             if they are HIP 6.3 or later: `{packages}`"
        );
    }
    // The other distributions' releases keep a ROCm for years.
    let alternative = match own_kind {
        InstallKind::Fedora | InstallKind::Arch | InstallKind::Gentoo => {
            format!("; or run `{packages}`")
        }
        _ => String::new(),
    };
    let (python, activate) = if probe.is_windows() {
        ("python", r".venv\Scripts\activate")
    } else {
        ("python3", ". .venv/bin/activate")
    };
    let (devices, remark) = match targets {
        [] => (
            "device-<gfx>".to_owned(),
            ", with your GPU's target for <gfx>",
        ),
        _ => (device_extras(targets), ""),
    };
    format!(
        "in your project's folder, run `{python} -m venv .venv`, `{activate}`, \
         `pip install --index-url {WHEEL_INDEX} \"rocm[libraries,devel,{devices}]\"` and `rocm-sdk init`{remark}{alternative}"
    )
}
