//! The machine to inspect, as data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

/// An operating system that ROCm runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Os {
    /// Linux, including WSL2.
    Linux,
    /// Windows.
    Windows,
}

/// A CPU architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit ARM.
    Aarch64,
    /// Any other.
    Other,
}

impl Arch {
    /// Reads Rust's name for an architecture, as in `CARGO_CFG_TARGET_ARCH`.
    pub fn from_name(name: &str) -> Self {
        match name {
            "x86_64" => Self::X86_64,
            "aarch64" => Self::Aarch64,
            _ => Self::Other,
        }
    }
}

/// The machine to inspect: its variables, file system, operating system and CPU.
///
/// Discovery reads nothing but what its `Host` describes, so a Windows layout can be inspected on
/// Linux, and a test needs no real environment.
#[derive(Clone)]
pub struct Host {
    pub(crate) os: Os,
    pub(crate) arch: Arch,
    pub(crate) root: Option<PathBuf>,
    pub(crate) working_dir: Option<PathBuf>,
    pub(crate) runs_programs: bool,
    pub(crate) requires_blas: bool,
    pub(crate) offers_vulkan: bool,
    pub(crate) time_limit: Duration,
    pub(crate) variables: BTreeMap<String, String>,
    consulted: Arc<Mutex<Consulted>>,
}

#[derive(Default)]
pub(crate) struct Consulted {
    pub variables: BTreeSet<String>,
    pub files: BTreeSet<PathBuf>,
}

impl Host {
    /// This machine, with this process's variables and working folder.
    pub fn current() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self {
            working_dir: std::env::current_dir().ok(),
            runs_programs: true,
            variables: std::env::vars_os()
                .map(|(name, value)| (lossy(name), lossy(value)))
                .collect(),
            ..Self::bare(if cfg!(windows) {
                Os::Windows
            } else {
                Os::Linux
            })
        }
    }

    /// A machine whose file system is the folder `root`, with no variables.
    pub fn new(os: Os, root: impl AsRef<Path>) -> Self {
        Self::bare(os).with_root(root)
    }

    pub(crate) fn bare(os: Os) -> Self {
        Self {
            os,
            arch: Arch::from_name(std::env::consts::ARCH),
            root: None,
            working_dir: None,
            runs_programs: false,
            requires_blas: true,
            offers_vulkan: true,
            time_limit: Duration::from_secs(5),
            variables: BTreeMap::new(),
            consulted: Arc::default(),
        }
    }

    /// Treats `root` as the root of the file system, or as the Windows drive, and runs no program.
    ///
    /// Paths in variables and the targets of links are read as paths inside `root`. Paths in the
    /// results begin with `root`, so that the caller can open them.
    #[must_use]
    pub fn with_root(mut self, root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        self.root = Some(canonicalize(root).unwrap_or_else(|_| root.to_owned()));
        self.with_programs(false)
    }

    /// Sets the operating system whose layouts and rules apply.
    #[must_use]
    pub fn with_os(mut self, os: Os) -> Self {
        self.os = os;
        self
    }

    /// Sets the CPU architecture that an install has to match.
    #[must_use]
    pub fn with_arch(mut self, arch: Arch) -> Self {
        self.arch = arch;
        self
    }

    /// Sets a variable.
    #[must_use]
    pub fn with_var(self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut host = self.without_var(name);
        host.variables.insert(
            name.to_owned(),
            value.as_ref().to_string_lossy().into_owned(),
        );
        host
    }

    /// Removes a variable.
    #[must_use]
    pub fn without_var(mut self, name: &str) -> Self {
        let os = self.os;
        self.variables
            .retain(|key, _| !same_variable(os, key, name));
        self
    }

    /// Sets the folder in and above which a `.venv` is looked for, as this process would open it.
    #[must_use]
    pub fn with_working_dir(mut self, dir: impl AsRef<Path>) -> Self {
        let dir = dir.as_ref();
        self.working_dir = Some(canonicalize(dir).unwrap_or_else(|_| dir.to_owned()));
        self
    }

    /// Allows or forbids running programs. Only the GPU lists of Windows and WSL2 need any.
    #[must_use]
    pub fn with_programs(mut self, allowed: bool) -> Self {
        self.runs_programs = allowed;
        self
    }

    /// Sets whether a usable install must have hipBLAS and rocBLAS, as it must by default. Where
    /// it need not, their absence is a [`NoBlas`](crate::ProblemKind::NoBlas) warning.
    #[must_use]
    pub fn with_blas_required(mut self, required: bool) -> Self {
        self.requires_blas = required;
        self
    }

    /// For a caller that has its own words for Vulkan. Internal to the llama-hip family.
    #[doc(hidden)]
    #[must_use]
    pub fn without_vulkan_advice(mut self) -> Self {
        self.offers_vulkan = false;
        self
    }

    /// Sets how long one program may run before it is stopped. The default is five seconds.
    #[must_use]
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// The operating system.
    pub fn os(&self) -> Os {
        self.os
    }

    /// The CPU architecture.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Reads a variable, and adds it to [`Host::consulted_variables`].
    pub fn var(&self, name: &str) -> Option<&str> {
        self.consulted().variables.insert(name.to_owned());
        self.unwatched_var(name)
    }

    /// The variables read so far by this host and its clones, for `cargo::rerun-if-env-changed`.
    ///
    /// `PATH`, `LD_LIBRARY_PATH` and the working folder are left out: they differ between an
    /// editor and a terminal, which would then undo each other's builds.
    pub fn consulted_variables(&self) -> Vec<String> {
        self.consulted().variables.iter().cloned().collect()
    }

    /// The files read so far by this host and its clones, for `cargo::rerun-if-changed`.
    ///
    /// All exist, and none is under `/sys` or `/proc`, whose times change at every boot.
    pub fn consulted_files(&self) -> Vec<PathBuf> {
        self.consulted().files.iter().cloned().collect()
    }

    /// In a build script, tells Cargo to run it again when anything consulted so far changes.
    pub fn watch_with_cargo(&self) {
        for name in self.consulted_variables() {
            println!("cargo::rerun-if-env-changed={name}");
        }
        for file in self.consulted_files() {
            // A line break in a path would start another directive.
            if let Some(file) = file.to_str().filter(|file| !file.contains('\n')) {
                println!("cargo::rerun-if-changed={file}");
            }
        }
    }

    pub(crate) fn unwatched_var(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .variables
            .iter()
            .find(|(key, _)| same_variable(self.os, key, name))?;
        Some(value)
    }

    pub(crate) fn consulted(&self) -> MutexGuard<'_, Consulted> {
        self.consulted
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

// The variables are left out because they hold the user's secrets.
impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Host")
            .field("os", &self.os)
            .field("arch", &self.arch)
            .field("root", &self.root)
            .finish_non_exhaustive()
    }
}

fn same_variable(os: Os, a: &str, b: &str) -> bool {
    a == b || os == Os::Windows && a.eq_ignore_ascii_case(b)
}

/// [`fs::canonicalize`] without Windows's `\\?\`, which CMake and clang do not accept.
pub(crate) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path)?;
    Ok(path
        .to_str()
        .map(without_verbatim_prefix)
        .map_or(path, PathBuf::from))
}

pub(crate) fn without_verbatim_prefix(text: &str) -> String {
    match text.strip_prefix(r"\\?\UNC\") {
        Some(share) => format!(r"\\{share}"),
        None => text.strip_prefix(r"\\?\").unwrap_or(text).to_owned(),
    }
}
