//! Refuses a library that was built with other headers than the bindings were made from.
//!
//! A version number does not tell: llama.cpp changes its structs between commits of one version.

use std::ffi::{CStr, c_char};
use std::path::Path;

use ggml_hip_layout::Os;
use libloading::Library;

use super::error::LoadError;
use super::library;

const HASH: &str = env!("LLAMA_HIP_HEADERS");

/// Opens the library `stem` in `dir`, if it carries this program's hash of the headers.
///
/// # Safety
/// The initialisers of the library and of its dependencies run.
pub(super) unsafe fn open_matching(dir: &Path, stem: &str) -> Result<Library, LoadError> {
    let name = Os::HOST.file_name(stem);
    let path = dir.join(&name);
    // SAFETY: passed on to the caller.
    let library = unsafe { library::open(&path, &library::plan(&path, &[dir.into()])?) }?;
    let symbol = format!("lh_headers_of_{}", stem.replace('-', "_"));
    // SAFETY: in every build that has it, this function has this type and returns a string literal.
    let found = unsafe {
        let function = library.get::<extern "C" fn() -> *const c_char>(&*symbol);
        function.map(|hash| CStr::from_ptr(hash()).to_string_lossy().into_owned())
    };
    match found.as_deref().unwrap_or("unknown") {
        HASH => Ok(library),
        found => Err(LoadError::other_build(
            dir,
            &format!("{name} was built with other headers ({found}, not {HASH})"),
        )),
    }
}
