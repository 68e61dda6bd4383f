//! The commands that fixes quote, for each operating system and kind of install.

use std::collections::BTreeSet;

use super::pip::{Pip, WHEEL_INDEX};
use crate::probe::Probe;
use crate::{Arch, Gfx, Install, InstallKind};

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

/// Package names, in the order of [`Component`].
fn packages(kind: InstallKind, uses_apt: bool) -> Option<(&'static str, [&'static str; 8])> {
    Some(match kind {
        // Debian's bitcode package is named after its clang, and hipcc depends on both.
        InstallKind::Debian => (
            "sudo apt install",
            [
                "hipcc",
                "hipcc",
                "libamdhip64-dev",
                "libhipblas-dev",
                "libhipblas-common-dev",
                "librocblas-dev",
                "libamd-comgr-dev",
                "libhsa-runtime-dev",
            ],
        ),
        InstallKind::Fedora => (
            "sudo dnf install",
            [
                "hipcc",
                "rocm-device-libs",
                "rocm-hip-devel",
                "hipblas-devel",
                "hipblas-common-devel",
                "rocblas-devel",
                "rocm-comgr-devel",
                "rocm-runtime-devel",
            ],
        ),
        InstallKind::Arch => (
            "sudo pacman -S",
            [
                "rocm-llvm",
                "rocm-device-libs",
                "hip-runtime-amd",
                "hipblas",
                "hipblas-common",
                "rocblas",
                "comgr",
                "hsa-rocr",
            ],
        ),
        InstallKind::Classic if uses_apt => (
            "sudo apt install",
            [
                "rocm-llvm",
                "rocm-device-libs",
                "hip-dev",
                "hipblas-dev",
                "hipblas-common-dev",
                "rocblas-dev",
                "comgr",
                "hsa-rocr-dev",
            ],
        ),
        InstallKind::Classic => (
            "sudo dnf install",
            [
                "rocm-llvm",
                "rocm-device-libs",
                "hip-devel",
                "hipblas-devel",
                "hipblas-common-devel",
                "rocblas-devel",
                "comgr",
                "hsa-rocr-devel",
            ],
        ),
        _ => return None,
    })
}

pub(crate) fn uses_apt(probe: &Probe) -> bool {
    probe
        .first(&probe.path("/"), &["usr/bin/dnf", "etc/redhat-release"])
        .is_none()
}

pub(crate) fn add_components(
    probe: &Probe,
    install: &Install,
    missing: &BTreeSet<Component>,
) -> String {
    if let Some((command, names)) = packages(install.kind, uses_apt(probe)) {
        let names = BTreeSet::from_iter(missing.iter().map(|component| names[*component as usize]));
        return format!("run `{command} {}`", Vec::from_iter(names).join(" "));
    }
    match install.kind {
        InstallKind::HipSdk => "run the HIP SDK's installer again, and choose the full install with its libraries and development files".to_owned(),
        InstallKind::TheRockWheels => format!("delete {}, then {}", install.root.display(), Pip::of(probe, install).install_again("libraries,devel")),
        InstallKind::TheRockPackages => "install the `amdrocm-core-sdk` package of the same release".to_owned(),
        InstallKind::Conda => format!("conda-forge's `hip` package has the compiler and HIP, but hipBLAS and rocBLAS come with AMD's wheels: {}", install_rocm(probe, &[])),
        InstallKind::Nix => "add `rocmPackages.clr`, `rocmPackages.hipblas` and `rocmPackages.rocblas` to the shell's `buildInputs`, and `cmake` to its `nativeBuildInputs`".to_owned(),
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
        InstallKind::Debian | InstallKind::Fedora => {
            "move to a release of the distribution that has HIP 6.1 or later"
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

/// How to get a whole ROCm for `targets`.
pub(crate) fn install_rocm(probe: &Probe, targets: &[Gfx]) -> String {
    let needs_debian = probe.host.arch != Arch::X86_64 || targets.iter().any(lacks_wheel);
    if needs_debian && probe.is_windows() {
        return format!("AMD publishes no ROCm for this GPU and CPU on Windows; {VULKAN}");
    }
    if needs_debian {
        return format!(
            "AMD publishes no wheels for this GPU and CPU; {VULKAN}; or try a distribution's packages of HIP 6.1 or later, \
             such as Debian's: `sudo apt install hipcc libamdhip64-dev libhipblas-dev librocblas-dev`"
        );
    }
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
         `pip install --index-url {WHEEL_INDEX} \"rocm[libraries,devel,{devices}]\"` and `rocm-sdk init`{remark}"
    )
}
