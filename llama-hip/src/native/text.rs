//! Text on its way to and from C.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use ggml_hip_sys::raw;

use super::Failure;

pub(super) fn c_path(path: &Path) -> Result<CString, Failure> {
    CString::new(path.as_os_str().as_encoded_bytes())
        .map_err(|_| Failure::new("the path holds a NUL character"))
}

pub(super) fn lend(text: &str) -> raw::lh_text {
    raw::lh_text {
        data: text.as_ptr().cast(),
        size: text.len(),
    }
}

/// # Safety
/// `text` must be null or terminated.
pub(super) unsafe fn c_string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

/// # Safety
/// `text` must point at `text.size` readable bytes.
pub(super) unsafe fn copy(text: raw::lh_text) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text.data.cast(), text.size) })
        .into_owned()
}
