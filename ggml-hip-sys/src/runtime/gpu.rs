//! Plans and loads the folder's GPU modules.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ggml_hip_layout::imports::Closure;
use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::part::{HIP, Part, Role, VULKAN};
use ggml_hip_layout::{Diagnostic, Os, folder};

use super::error::{LoadError, LoadErrorKind};
use super::{hip, library, system};
use crate::raw::Shim;

/// A back-end module in the folder of libraries, and how loading it went.
#[derive(Debug)]
pub struct Module {
    name: String,
    path: PathBuf,
    error: Option<LoadError>,
    devices: Range<usize>,
}

impl Module {
    /// The back end's name in its file's name, such as `hip` or `vulkan`.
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

    /// Its devices' places in ggml's registry.
    #[doc(hidden)]
    pub fn devices(&self) -> Range<usize> {
        self.devices.clone()
    }
}

/// A module, and what loading it would open. Internal to the llama-hip family.
#[doc(hidden)]
#[derive(Debug)]
pub struct ModulePlan {
    pub name: String,
    pub path: PathBuf,
    needs: Result<Needs, LoadError>,
}

#[derive(Debug)]
struct Needs {
    /// Opened first, by name.
    from_driver: Vec<String>,
    closure: Closure,
}

impl ModulePlan {
    /// What to open, in order, ending in the module. One without a folder is the system's.
    /// `None` if it is already known not to load.
    pub fn libraries(&self) -> Option<Vec<&Path>> {
        let needs = self.needs.as_ref().ok()?;
        let own = needs.closure.libraries.iter();
        let libraries = needs.from_driver.iter().map(Path::new);
        Some(libraries.chain(own.map(|library| &*library.path)).collect())
    }

    /// # Safety
    /// No other call into llama.cpp may be running.
    pub(super) unsafe fn load(&self, shim: &Shim, refusal: Option<Diagnostic>) -> Module {
        // SAFETY: passed on to the caller.
        let (first, loaded, end) = unsafe {
            (
                shim.lh_device_count(),
                refusal.map_or_else(
                    || self.register(shim),
                    |why| Err(LoadError::unloadable(why)),
                ),
                shim.lh_device_count(),
            )
        };
        Module {
            name: self.name.clone(),
            path: self.path.clone(),
            error: loaded.err(),
            devices: first..end,
        }
    }

    unsafe fn register(&self, shim: &Shim) -> Result<(), LoadError> {
        let needs = self.needs.as_ref().map_err(LoadError::clone)?;
        for name in &needs.from_driver {
            hip::open_from_driver(name)?;
        }
        let is_vulkan = self.name == VULKAN;
        let loader = Os::HOST.vulkan_loader();
        // SAFETY: the folder's modules are trusted as its core is, the loader is the library that
        // the system has just tried for one of them, and the caller keeps other calls out.
        unsafe {
            let _module = match library::open(&self.path, &needs.closure) {
                Err(_) if is_vulkan && system::open_installed(loader).is_err() => {
                    return Err(no_vulkan(format!(
                        "this machine has no Vulkan loader ({loader})"
                    )));
                }
                module => module?,
            };
            library::register(shim, &self.path).map_err(|error| match is_vulkan {
                // Upstream's module gives no more detail than that it has no back end.
                true => no_vulkan("no driver for Vulkan 1.2 or later would start".into()),
                false => error,
            })
        }
    }
}

fn no_vulkan(cause: String) -> LoadError {
    let fix = if cfg!(windows) {
        "install or update the GPU's display driver, which brings Vulkan"
    } else {
        "install the Vulkan loader and the GPU's Vulkan driver: the package mesa-vulkan-drivers on Debian, Ubuntu \
         and Fedora, vulkan-radeon on Arch, or libvulkan_radeon on openSUSE"
    };
    LoadError::new(LoadErrorKind::Unloadable, cause, fix)
}

pub(super) fn plan_all(dir: &Path, manifest: &Manifest) -> Vec<ModulePlan> {
    let needs = |name: &str, path: &Path| {
        Ok(match name {
            HIP => Needs {
                from_driver: hip::from_driver(path)?,
                closure: hip::plan(dir, manifest, path)?,
            },
            _ => Needs {
                from_driver: Vec::new(),
                closure: library::plan(path, &[dir.into()])?,
            },
        })
    };
    let plan = |part: Part| {
        let Role::Gpu { backend: name } = part.role else {
            return None;
        };
        let path = dir.join(part.path);
        Some(ModulePlan {
            needs: needs(&name, &path),
            name,
            path,
        })
    };
    folder::parts(dir, Os::HOST, Some(manifest))
        .into_iter()
        .filter_map(plan)
        .collect()
}
