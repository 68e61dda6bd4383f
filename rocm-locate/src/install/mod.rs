//! ROCm installs.

pub(crate) mod advice;
mod candidates;
mod completeness;
mod layout;
pub(crate) mod pip;
mod versions;
mod wheels;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub(crate) use candidates::{Search, search};

use crate::{Gfx, Os, Problem, ProblemKind, Version};

/// Who made an install, which decides its layout and how to mend it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum InstallKind {
    /// AMD's HIP SDK for Windows.
    HipSdk,
    /// TheRock's Python wheels.
    #[cfg_attr(feature = "serde", serde(rename = "therock-wheels"))]
    TheRockWheels,
    /// An unpacked TheRock tarball.
    #[cfg_attr(feature = "serde", serde(rename = "therock-tarball"))]
    TheRockTarball,
    /// TheRock's `amdrocm` packages, in `/opt/rocm/core-X.Y`.
    #[cfg_attr(feature = "serde", serde(rename = "therock-packages"))]
    TheRockPackages,
    /// AMD's classic Linux layout, as in `/opt/rocm-X.Y.Z`.
    Classic,
    /// The packages of Debian, Ubuntu or a relative.
    Debian,
    /// The packages of Fedora or a relative.
    Fedora,
    /// The packages of Arch or a relative.
    Arch,
    /// A conda environment.
    Conda,
    /// Nix store paths.
    Nix,
    /// Gentoo's packages.
    Gentoo,
    /// The packages of openSUSE or SLES.
    Suse,
}

impl InstallKind {
    /// A distribution chooses each component's version itself, and tests them together.
    pub(crate) fn is_distribution(self) -> bool {
        self.is_in_usr() || matches!(self, Self::Arch | Self::Conda | Self::Nix)
    }

    pub(crate) fn is_in_usr(self) -> bool {
        matches!(
            self,
            Self::Debian | Self::Fedora | Self::Gentoo | Self::Suse
        )
    }
}

impl fmt::Display for InstallKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::HipSdk => "HIP SDK",
            Self::TheRockWheels => "TheRock wheels",
            Self::TheRockTarball => "TheRock tarball",
            Self::TheRockPackages => "TheRock packages",
            Self::Classic => "AMD packages",
            Self::Debian => "Debian or Ubuntu packages",
            Self::Fedora => "Fedora packages",
            Self::Arch => "Arch packages",
            Self::Conda => "conda packages",
            Self::Nix => "Nix packages",
            Self::Gentoo => "Gentoo packages",
            Self::Suse => "SUSE packages",
        })
    }
}

/// How an install was found.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The user named it in this variable, so no other install takes its place.
    Named(String),
    /// This variable leads to it, as `VIRTUAL_ENV` and `PATH` do.
    Variable(String),
    /// It is in a `.venv` in or above the working or build folder.
    ProjectVenv,
    /// A pkg-config file leads to it.
    PkgConfig,
    /// It is where its installer puts it.
    StandardLocation,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Named(variable) | Self::Variable(variable) => variable,
            Self::ProjectVenv => "the project's .venv",
            Self::PkgConfig => "pkg-config",
            Self::StandardLocation => "its standard location",
        })
    }
}

/// One ROCm install, whole or not.
///
/// Its parts are given separately because no rule derives them from the root. Those that a build
/// needs are all there if [`Install::is_usable`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Install {
    pub(crate) os: Os,
    pub(crate) kind: InstallKind,
    pub(crate) root: PathBuf,
    pub(crate) origin: Origin,
    /// The folders that hold its parts: the root alone, except for wheels and Nix.
    pub(crate) prefixes: Vec<PathBuf>,
    pub(crate) rocm_version: Option<Version>,
    pub(crate) hip_version: Option<Version>,
    version_file: Option<PathBuf>,
    compiler: Option<PathBuf>,
    c_compiler: Option<PathBuf>,
    bitcode_dir: Option<PathBuf>,
    cmake_packages: BTreeMap<&'static str, PathBuf>,
    include_dirs: Vec<PathBuf>,
    pub(crate) library_dirs: Vec<PathBuf>,
    rocblas_kernel_dir: Option<PathBuf>,
    hipblaslt_kernel_dir: Option<PathBuf>,
    kernel_pack_dir: Option<PathBuf>,
    kernel_targets: Vec<Gfx>,
    pub(crate) problems: Vec<Problem>,
}

impl Install {
    /// Who made it.
    pub fn kind(&self) -> InstallKind {
        self.kind
    }

    /// Its root, with links followed: the value for `HIP_PATH`. For wheels, `_rocm_sdk_devel`
    /// once that exists.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// How it was found.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The ROCm release. Debian's packages, for one, do not record any.
    pub fn rocm_version(&self) -> Option<Version> {
        self.rocm_version
    }

    /// HIP's version, which is not ROCm's: ROCm 10.0 has HIP 7.15.
    pub fn hip_version(&self) -> Option<Version> {
        self.hip_version
    }

    /// A file that changes when the install is upgraded.
    pub fn version_file(&self) -> Option<&Path> {
        self.version_file.as_deref()
    }

    /// The `clang++` that matches the device bitcode. Never `hipcc`, which CMake refuses.
    pub fn compiler(&self) -> Option<&Path> {
        self.compiler.as_deref()
    }

    /// The `clang` beside [`Install::compiler`].
    pub fn c_compiler(&self) -> Option<&Path> {
        self.c_compiler.as_deref()
    }

    /// The folder of [`Install::compiler`].
    pub fn compiler_dir(&self) -> Option<&Path> {
        self.compiler()?.parent()
    }

    /// The device bitcode. Always pass it as `--rocm-device-lib-path`: clang's own search fails
    /// on several layouts once `ROCM_PATH` is set.
    pub fn bitcode_dir(&self) -> Option<&Path> {
        self.bitcode_dir.as_deref()
    }

    /// Each CMake package's name and folder. Pass them as `-D<name>_DIR=<folder>`, so that CMake
    /// takes nothing from another install.
    pub fn cmake_packages(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.cmake_packages
            .iter()
            .map(|(name, dir)| (*name, dir.as_path()))
    }

    /// The entries for `CMAKE_PREFIX_PATH`: the root, and on Nix each other package.
    pub fn cmake_prefixes(&self) -> &[PathBuf] {
        if self.kind == InstallKind::Nix {
            &self.prefixes
        } else {
            std::slice::from_ref(&self.root)
        }
    }

    /// The folders that hold `hip/`, `hipblas/` and `rocblas/`.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The folders of the libraries that are loaded at run time, in the order to search them.
    /// On Windows these hold the DLLs.
    pub fn library_dirs(&self) -> &[PathBuf] {
        &self.library_dirs
    }

    /// The folders to give the linker. On Windows these hold the import libraries.
    pub fn link_dirs(&self) -> Vec<PathBuf> {
        let beside_dlls = |dir: &PathBuf| {
            if dir.ends_with("bin") {
                dir.with_file_name("lib")
            } else {
                dir.clone()
            }
        };
        self.library_dirs.iter().map(beside_dlls).collect()
    }

    /// The kernel folder that rocBLAS uses: its own, or the one in `ROCBLAS_TENSILE_LIBPATH`.
    pub fn rocblas_kernel_dir(&self) -> Option<&Path> {
        self.rocblas_kernel_dir.as_deref()
    }

    /// hipBLASLt's kernel folder.
    pub fn hipblaslt_kernel_dir(&self) -> Option<&Path> {
        self.hipblaslt_kernel_dir.as_deref()
    }

    /// The `.kpack` folder of a multi-arch build. Its libraries look for it in `../.kpack`.
    pub fn kernel_pack_dir(&self) -> Option<&Path> {
        self.kernel_pack_dir.as_deref()
    }

    /// The targets that rocBLAS really has kernels for, sorted.
    pub fn kernel_targets(&self) -> &[Gfx] {
        &self.kernel_targets
    }

    /// Whether rocBLAS has kernels for a GPU that runs `target`.
    pub fn serves(&self, target: &Gfx) -> bool {
        self.kernel_targets.iter().any(|gpu| target.runs_on(gpu))
    }

    /// Whether llama.cpp can be compiled with it. Running also needs [`Install::serves`].
    pub fn is_usable(&self) -> bool {
        !self.problems.iter().any(Problem::is_error)
    }

    /// What is wrong with it, errors first.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub(crate) fn has(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind() == kind)
    }
}
