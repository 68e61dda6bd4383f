//! The dynamic loader of Linux. `windows.rs` has the same functions.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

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

/// Sets or removes a variable that a driver reads, while other threads may be reading theirs.
///
/// `setenv` could free the list under those. This makes a new list, and leaves the old one for good.
pub fn set_variable(name: &str, value: Option<&str>) {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    static WRITING: Mutex<()> = Mutex::new(());
    let _alone = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    let start = format!("{name}=");
    let added = value.and_then(|value| CString::new(format!("{start}{value}")).ok());
    // SAFETY: the list is null or ends in null, and each entry ends in a zero. Whoever calls `setenv`
    // must keep all other threads from the environment, and so from here.
    unsafe {
        let list = AtomicPtr::from_ptr(&raw mut environ);
        let old = list.load(Ordering::Acquire);
        let entries = (0..).map_while(|place| {
            Some(old.as_ref().map(|_| old.add(place).read())?).filter(|entry| !entry.is_null())
        });
        let is_other = |&entry: &*mut c_char| {
            !CStr::from_ptr(entry)
                .to_bytes()
                .starts_with(start.as_bytes())
        };
        let new = (entries.filter(is_other))
            .chain(added.map(CString::into_raw))
            .chain([std::ptr::null_mut()]);
        list.store(Vec::from_iter(new).leak().as_mut_ptr(), Ordering::Release);
    }
}

/// Ends the process and runs no library's clean-up, in which HIP's waits for a running kernel.
pub fn end_process(status: u8) -> ! {
    // SAFETY: the call takes no pointer, and a process may always end itself.
    unsafe { libc::_exit(status.into()) }
}
