//! Loads the HIP module with the right copy of ROCm, and any other back end in the folder.

use std::path::{Path, PathBuf};

use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::imports::Closure;
use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::os::stem;
use ggml_hip_layout::part::{HIP, Part, Role};
use ggml_hip_layout::{Os, folder, variable};
use rocm_locate::Host;

use super::error::{LoadError, LoadErrorKind, system_message};
use super::{library, system};
use crate::raw::Shim;

/// A back-end module in the folder of libraries, and how loading it went.
#[derive(Debug)]
pub struct Module {
    name: String,
    path: PathBuf,
    error: Option<LoadError>,
}

impl Module {
    /// The back end's name in its file's name, such as `hip` or `cuda`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Why it did not load. A module that loaded may still have found no device.
    pub fn error(&self) -> Option<&LoadError> {
        self.error.as_ref()
    }
}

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

/// # Safety
/// No other call into llama.cpp may be running.
pub(super) unsafe fn load_all(shim: &Shim, dir: &Path, manifest: &Manifest) -> Vec<Module> {
    let module = |part: Part| {
        let Role::Gpu { backend: name } = part.role else {
            return None;
        };
        let path = dir.join(part.path);
        // SAFETY: passed on to the caller.
        let error = unsafe { load(shim, dir, manifest, &name, &path) }.err();
        Some(Module { name, path, error })
    };
    folder::parts(dir, Os::HOST, Some(manifest))
        .into_iter()
        .filter_map(module)
        .collect()
}

unsafe fn load(
    shim: &Shim,
    dir: &Path,
    manifest: &Manifest,
    name: &str,
    path: &Path,
) -> Result<(), LoadError> {
    let plan = if name == HIP {
        if HipRuntime::chosen()? == HipRuntime::Driver {
            open_drivers_runtime(path)?;
        }
        plan_hip(dir, manifest, path)?
    } else {
        library::plan(path, &[dir.into()])?
    };
    // SAFETY: the folder's modules are trusted as its core is, and the caller keeps other calls out.
    unsafe {
        let _module = library::open(path, &plan)?;
        library::register(shim, path)
    }
}

/// Takes ROCm from the manifest's folders, and failing that from an install on this machine.
fn plan_hip(dir: &Path, manifest: &Manifest, module: &Path) -> Result<Closure, LoadError> {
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
        library::plan(
            module,
            &std::iter::once(dir.to_owned())
                .chain(dirs)
                .collect::<Vec<_>>(),
        )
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
    let mut plans = report
        .installs()
        .iter()
        .flat_map(|install| plan_with(install.library_dirs()));
    Ok(plans.find(finds_rocm).unwrap_or(recorded))
}

fn open_drivers_runtime(module: &Path) -> Result<(), LoadError> {
    let imports = Binary::read(module).map_err(LoadError::unloadable)?.imports;
    for name in imports
        .iter()
        .filter(|name| stem(name).is_some_and(|stem| stem.starts_with("amdhip64")))
    {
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
    }
    Ok(())
}
