//! Opens a library after each of its dependencies, all by absolute path. Neither the environment
//! nor an rpath then decides which copy of a dependency is used.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;
use ggml_hip_layout::imports::{Closure, Missing, Walk};
use libloading::Library;

use super::error::{LoadError, LoadErrorKind, system_message};
use super::system;
use crate::raw::Shim;

/// What opening `path` would bring into the process, ending in `path` itself.
pub(super) fn plan(path: &Path, dirs: &[PathBuf]) -> Result<Closure, LoadError> {
    Walk::new(dirs)
        .skipping(system::is_loaded)
        .from(&[path.into()])
        .map_err(LoadError::unloadable)
}

/// The dependencies stay loaded for good; the library itself until it is dropped.
///
/// # Safety
/// The initialisers of all these libraries run.
pub(super) unsafe fn open(path: &Path, plan: &Closure) -> Result<Library, LoadError> {
    let explain = |path: &Path, error| {
        // Windows does not say which DLL it could not find.
        let absent = |missing: &&Missing| {
            // SAFETY: these are dependencies that the system has just tried to load.
            !missing.on_demand && unsafe { system::open_installed(&missing.name) }.is_err()
        };
        match plan.missing.iter().find(absent) {
            Some(missing) => LoadError::unloadable(missing.error()),
            None => refused(path, &error, plan),
        }
    };
    for dependency in plan.libraries.iter().filter(|library| library.path != path) {
        // SAFETY: passed on to the caller.
        match unsafe { system::open_dependency(&dependency.path) } {
            Ok(library) => std::mem::forget(library),
            Err(_) if dependency.on_demand => {}
            Err(error) => return Err(explain(&dependency.path, error)),
        }
    }
    // SAFETY: passed on to the caller.
    unsafe { system::open(path) }.map_err(|error| explain(path, error))
}

fn refused(path: &Path, error: &libloading::Error, plan: &Closure) -> LoadError {
    let message = system_message(error);
    let lacks_runtime = |name: &String| name.contains("140") && !system::is_loaded(name);
    let fix = if message.contains("GLIBC") || message.contains("CXXABI") {
        "this system is older than the one that built the library; build on this one, or on an older one"
    } else if cfg!(windows) && plan.system.iter().any(lacks_runtime) {
        "install the current Microsoft Visual C++ Redistributable; if it is installed, rebuild the program"
    } else {
        "rebuild the program on this machine, against the libraries that are installed now"
    };
    LoadError::new(
        LoadErrorKind::Unloadable,
        format!("cannot load {}: {message}", path.display()),
        fix,
    )
}

/// Hands an open module to ggml, which checks its version and keeps it loaded.
///
/// # Safety
/// No other call into llama.cpp may be running.
pub(super) unsafe fn register(shim: &Shim, path: &Path) -> Result<(), LoadError> {
    let c_path = CString::new(system::path_for_ggml(path)).unwrap_or_default();
    // SAFETY: the path ends in a zero, and so does the shim's message, which lasts until this
    // thread's next call.
    let message = unsafe {
        if shim.lh_backend_load(c_path.as_ptr()) {
            return Ok(());
        }
        CStr::from_ptr(shim.lh_last_error()).to_string_lossy()
    };
    Err(LoadError::new(
        LoadErrorKind::Unloadable,
        format!("cannot use {}: {message}", path.display()),
        format!(
            "build {} from the same llama.cpp as the libraries beside it",
            file_name(path)
        ),
    ))
}
