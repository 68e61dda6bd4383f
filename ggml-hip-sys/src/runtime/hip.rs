//! Finds the right copy of ROCm for the HIP module.

use std::path::{Path, PathBuf};

use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::imports::{Closure, Walk};
use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::os::stem;
use ggml_hip_layout::{Os, variable};
use rocm_locate::Host;

use super::error::{LoadError, LoadErrorKind, system_message};
use super::system;

/// Which copy of the HIP runtime to use. Each fails on some machines where the other works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HipRuntime {
    Bundled,
    Driver,
}

impl HipRuntime {
    /// By `LLAMA_HIP_RUNTIME` as it is now, else as it was when the program was built.
    pub fn chosen() -> Result<Self, LoadError> {
        let now = std::env::var_os("LLAMA_HIP_RUNTIME").filter(|value| !value.is_empty());
        let now = now.as_ref().map(|value| value.to_string_lossy());
        Self::parse(
            now.as_deref()
                .or(option_env!("LLAMA_HIP_RUNTIME"))
                .unwrap_or_default(),
        )
    }

    pub fn parse(value: &str) -> Result<Self, LoadError> {
        match variable::unquote(value).to_ascii_lowercase().as_str() {
            "" | "bundled" => Ok(Self::Bundled),
            "driver" => Ok(Self::Driver),
            _ => Err(LoadError::new(
                LoadErrorKind::Setting,
                format!("LLAMA_HIP_RUNTIME is `{value}`"),
                "set it to `bundled` or `driver`",
            )),
        }
    }
}

/// Takes ROCm from the manifest's folders, and failing that from an install on this machine.
pub(super) fn plan(dir: &Path, manifest: &Manifest, module: &Path) -> Result<Closure, LoadError> {
    let skip: fn(&str) -> bool = match HipRuntime::chosen()? {
        HipRuntime::Bundled => system::is_loaded,
        HipRuntime::Driver => |name| is_runtime(name) || system::is_loaded(name),
    };
    let plan_with = |dirs: &[PathBuf]| {
        let dirs = dirs.iter().map(|rocm| dir.join(rocm));
        let dirs = dirs.filter_map(|dir| {
            if cfg!(windows) {
                std::path::absolute(dir)
            } else {
                dir.canonicalize()
            }
            .ok()
        });
        let dirs: Vec<_> = std::iter::once(dir.to_owned()).chain(dirs).collect();
        let walk = Walk::new(&dirs).skipping(skip);
        walk.from(&[module.into()]).map_err(LoadError::unloadable)
    };
    // zstd is no part of AMD's installs, and is left to the system's loader.
    let finds_rocm = |plan: &Closure| {
        plan.missing
            .iter()
            .all(|missing| missing.needed_by != module || missing.name.starts_with("libzstd"))
    };

    let recorded = plan_with(manifest.hip().map_or(&[], |(_, rocm)| &rocm.library_dirs))?;
    if finds_rocm(&recorded) {
        return Ok(recorded);
    }
    let report = Host::current().with_programs(false).locate();
    let installed = report.installs().iter();
    let installed = installed.map(|install| install.library_dirs().to_vec());
    // On Windows the build put ROCm's DLLs beside ours, where an unpacked copy has none.
    let staged_from = (manifest.hip().map(|(_, rocm)| rocm))
        .filter(|rocm| rocm.library_dirs == [Path::new(".")])
        .map(|rocm| vec![rocm.root.join(Os::HOST.rocm_folder())]);
    let mut plans = installed
        .chain(staged_from)
        .flat_map(|dirs| plan_with(&dirs));
    Ok(plans.find(finds_rocm).unwrap_or(recorded))
}

/// The module's imports that are to come from the driver: none, unless the user chose its runtime.
pub(super) fn from_driver(module: &Path) -> Result<Vec<String>, LoadError> {
    if HipRuntime::chosen()? == HipRuntime::Bundled {
        return Ok(Vec::new());
    }
    let mut imports = Binary::read(module).map_err(LoadError::unloadable)?.imports;
    imports.retain(|name| is_runtime(name));
    Ok(imports)
}

fn is_runtime(name: &str) -> bool {
    stem(name).is_some_and(|stem| stem.starts_with("amdhip64"))
}

pub(super) fn open_from_driver(name: &str) -> Result<(), LoadError> {
    // SAFETY: the user chose the system's HIP runtime, which is then never unloaded.
    let library = unsafe { system::open_installed(name) }.map_err(|error| {
        LoadError::new(
            LoadErrorKind::Unloadable,
            format!(
                "LLAMA_HIP_RUNTIME is `driver`, but the system's {name} did not load: {}",
                system_message(&error)
            ),
            "update the AMD driver, or set LLAMA_HIP_RUNTIME=bundled",
        )
    })?;
    std::mem::forget(library);
    Ok(())
}
