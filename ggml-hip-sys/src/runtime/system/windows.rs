//! The loader of Windows. `unix.rs` has the same functions.
//!
//! An import binds to a loaded DLL of its name before any folder is searched. So a DLL that is
//! opened by its full path first wins over the one that the display driver puts in System32.

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR,
    LOAD_LIBRARY_SEARCH_SYSTEM32, Library,
};
use libloading::{Error, Library as Handle};
use windows_sys::Win32::Globalization::{
    CP_UTF8, GetACP, WC_NO_BEST_FIT_CHARS, WideCharToMultiByte,
};
use windows_sys::Win32::Storage::FileSystem::{
    GetFileVersionInfoSizeW, GetFileVersionInfoW, VS_FIXEDFILEINFO, VerQueryValueW,
};
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

pub use self::open as open_dependency;

/// Opens a library by its full path. Its imports are never taken from the working directory or PATH.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open(path: &Path) -> Result<Handle, Error> {
    // These flags need backslashes, and no `.` or `..`.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    // SAFETY: passed on to the caller.
    unsafe { Library::load_with_flags(&path, flags) }.map(Handle::from)
}

/// Opens the system's own library of this name.
///
/// # Safety
/// As for [`open`].
pub unsafe fn open_installed(name: &str) -> Result<Handle, Error> {
    // SAFETY: passed on to the caller.
    unsafe { Library::load_with_flags(name, LOAD_LIBRARY_SEARCH_SYSTEM32) }.map(Handle::from)
}

pub fn is_loaded(name: &str) -> bool {
    Library::open_already_loaded(name).is_ok()
}

pub fn loaded_libraries() -> Vec<PathBuf> {
    let mut modules = vec![null_mut(); 4096];
    let mut bytes = 0;
    // SAFETY: the buffer has the size that is passed. On failure `bytes` stays zero.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&*modules) as u32,
            &mut bytes,
        );
    }
    modules.truncate(bytes as usize / size_of::<usize>());

    let mut name = vec![0; 32_768];
    let path = |module| {
        // SAFETY: the buffer has the size that is passed, and a stale handle only makes the call fail.
        let length = unsafe { GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32) };
        OsString::from_wide(&name[..length as usize]).into()
    };
    modules.into_iter().map(path).collect()
}

/// The DLL's file version, such as `10.0.3581.0`.
pub fn version(path: &Path) -> Option<String> {
    let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    // SAFETY: both strings end in a zero, `block` has the size that Windows asked for, and the
    // query points `info` at `length` bytes inside `block`.
    let info = unsafe {
        let size = GetFileVersionInfoSizeW(path.as_ptr(), null_mut());
        let mut block = vec![0u32; (size as usize).div_ceil(4)];
        let (mut info, mut length) = (null_mut(), 0);
        let found = size > 0
            && GetFileVersionInfoW(path.as_ptr(), 0, size, block.as_mut_ptr().cast()) != 0
            && VerQueryValueW(
                block.as_ptr().cast(),
                windows_sys::w!("\\"),
                &mut info,
                &mut length,
            ) != 0
            && length as usize >= size_of::<VS_FIXEDFILEINFO>();
        found.then(|| info.cast::<VS_FIXEDFILEINFO>().read_unaligned())?
    };
    let (high, low) = (info.dwFileVersionMS, info.dwFileVersionLS);
    Some(format!(
        "{}.{}.{}.{}",
        high >> 16,
        high & 0xffff,
        low >> 16,
        low & 0xffff
    ))
}

/// The form of a loaded module's path that ggml can open. It reads a path in the ANSI code page,
/// so it gets the bare name, which Windows resolves to the loaded DLL.
pub fn path_for_ggml(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

/// Whether C's `fopen` can name `path`, for which the ANSI code page must have each character.
pub fn has_narrow_name(path: &Path) -> bool {
    let wide: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    // No code page takes more than two bytes for a character, but for UTF-8.
    let mut narrow = vec![0; wide.len() * 2];
    let mut is_lossy = 0;
    // SAFETY: `wide` ends in a zero, and `narrow` has the size that is passed.
    unsafe {
        let (page, size) = (GetACP(), narrow.len() as i32);
        if page != CP_UTF8 {
            let (from, to) = (wide.as_ptr(), narrow.as_mut_ptr());
            WideCharToMultiByte(
                page,
                WC_NO_BEST_FIT_CHARS,
                from,
                -1,
                to,
                size,
                null(),
                &mut is_lossy,
            );
        }
    }
    is_lossy == 0
}

/// Sets or removes a variable that a driver reads, while other threads may be reading theirs.
///
/// HIP asks the system for it, and ggml the C runtime, which has a copy. This call writes both.
pub fn set_variable(name: &str, value: Option<&str>) {
    unsafe extern "C" {
        fn _putenv(entry: *const c_char) -> c_int;
    }
    if let Ok(entry) = CString::new(format!("{name}={}", value.unwrap_or_default())) {
        // SAFETY: the entry ends in a zero, and is copied under the C runtime's lock.
        unsafe { _putenv(entry.as_ptr()) };
    }
}

/// Ends the process and runs no library's clean-up, in which HIP's waits for a running kernel.
pub fn end_process(status: u8) -> ! {
    // SAFETY: the call takes no pointer, and a process may always end itself.
    unsafe { TerminateProcess(GetCurrentProcess(), status.into()) };
    std::process::abort()
}

#[test]
fn no_code_page_but_utf_8_names_a_folder_in_three_scripts() {
    assert!(has_narrow_name(Path::new(r"C:\Users\Li Lei")));
    // SAFETY: it only reads a setting.
    let is_utf_8 = unsafe { GetACP() } == CP_UTF8;
    assert_eq!(has_narrow_name(Path::new(r"C:\李\علي\राम")), is_utf_8);
}
