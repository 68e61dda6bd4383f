//! The dynamic loader of Linux. `windows.rs` has the same functions.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;
use libloading::{Error, Library as Handle};

/// Opens a library by its full path, and fails at once if it lacks a symbol.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open(path: &Path) -> Result<Handle, Error> {
    // SAFETY: passed on to the caller.
    unsafe { Library::open(Some(path), libc::RTLD_NOW | libc::RTLD_LOCAL) }.map(Handle::from)
}

/// Opens another project's library, which may expect its importer to bring some symbols.
///
/// # Safety
/// As for [`open`].
pub unsafe fn open_dependency(path: &Path) -> Result<Handle, Error> {
    // SAFETY: passed on to the caller.
    unsafe { Library::open(Some(path), libc::RTLD_LAZY | libc::RTLD_LOCAL) }.map(Handle::from)
}

/// Opens the system's own library of this name.
///
/// # Safety
/// As for [`open`].
pub unsafe fn open_installed(name: &str) -> Result<Handle, Error> {
    // SAFETY: passed on to the caller.
    unsafe { open_dependency(Path::new(name)) }
}

pub fn is_loaded(name: &str) -> bool {
    // SAFETY: with RTLD_NOLOAD no code runs, and closing the handle only takes back its own count.
    unsafe { Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

pub fn loaded_libraries() -> Vec<PathBuf> {
    unsafe extern "C" fn note(
        library: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid entry, whose name is null or ends in a zero, and the
        // pointer to `paths` below.
        unsafe {
            let name = (*library).dlpi_name;
            if !name.is_null() {
                let path = OsStr::from_bytes(CStr::from_ptr(name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).push(path.into());
            }
        }
        0
    }
    let mut paths: Vec<PathBuf> = Vec::new();
    // SAFETY: `note` expects this pointer, and is not called after the call returns.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}

/// The version in the name of the real file, such as `6.4.43484` for `libamdhip64.so.6`.
pub fn version(path: &Path) -> Option<String> {
    let real = path.canonicalize().ok()?;
    Some(real.file_name()?.to_str()?.split_once(".so.")?.1.to_owned())
}

/// The form of a loaded module's path that ggml can open.
pub fn path_for_ggml(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Whether C's `fopen` can name the path.
pub fn has_narrow_name(_: &Path) -> bool {
    true
}

/// Ends the process and runs no library's clean-up, in which HIP's waits for a running kernel.
pub fn end_process(status: u8) -> ! {
    // SAFETY: the call takes no pointer, and a process may always end itself.
    unsafe { libc::_exit(status.into()) }
}
