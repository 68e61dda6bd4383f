//! Opens llama.cpp and the shim, and checks that they are the ones that the bindings describe.

use std::ffi::{CStr, c_void};
use std::path::Path;

use ggml_hip_layout::os::{CORE, stem_of};
use ggml_hip_layout::version::release;
use libloading::Library;

use super::error::{LoadError, LoadErrorKind, system_message};
use super::{headers, system};
use crate::raw::{Llama, Shim};

pub(super) struct Tables {
    pub(super) llama: Llama,
    pub(super) shim: Shim,
}

/// Also returns llama.cpp's version, which must be the `expected` one.
///
/// # Safety
/// `dir` must hold a build of llama.cpp and the shim, whose initialisers run.
pub(super) unsafe fn load(dir: &Path, expected: &str) -> Result<(Tables, String), LoadError> {
    let is_ours = |path: &Path| {
        path.parent().and_then(|parent| parent.canonicalize().ok()) == dir.canonicalize().ok()
    };
    let is_core = |path: &Path| stem_of(path).is_some_and(|stem| CORE.contains(&stem.as_str()));
    if let Some(other) = system::loaded_libraries()
        .iter()
        .find(|path| is_core(path) && !is_ours(path))
    {
        return Err(foreign_ggml(&other.display().to_string()));
    }

    // SAFETY: passed on to the caller.
    let open = |stem| unsafe { headers::open_matching(dir, stem) };
    let [base, ggml, llama, shim] = CORE;
    let (base, _ggml, llama, shim) = (open(base)?, open(ggml)?, open(llama)?, open(shim)?);

    let mismatch = |sign: String| LoadError::other_build(dir, &sign);
    let lacks_symbol = |error| mismatch(system_message(&error));

    // SAFETY: the hash of the headers vouches for the types in the tables.
    let (llama, shim) = unsafe {
        (
            Llama::from_library(llama).map_err(lacks_symbol)?,
            Shim::from_library(shim).map_err(lacks_symbol)?,
        )
    };

    // SAFETY: llama.cpp returns a string literal.
    let version = unsafe { CStr::from_ptr(llama.llama_version()) }.to_string_lossy();
    let found = release(&version);
    let version = found.as_ref().map_or(version.into(), ToString::to_string);
    if found.is_none() || found != release(expected) {
        return Err(mismatch(format!(
            "they hold llama.cpp {version}, not {expected}"
        )));
    }

    // On Linux an executable or a library that exports ggml's symbols takes the place of ours.
    // SAFETY: the function only returns an address.
    if cfg!(unix) && Some(unsafe { shim.lh_ggml_anchor() }) != address(&base, "ggml_init") {
        return Err(foreign_ggml(
            "exported by the program or by one of its libraries",
        ));
    }
    Ok((Tables { llama, shim }, version))
}

fn address(library: &Library, symbol: &str) -> Option<*const c_void> {
    // SAFETY: the address is never read or called.
    unsafe { library.get(symbol) }.ok().map(|symbol| *symbol)
}

fn foreign_ggml(which: &str) -> LoadError {
    LoadError::new(
        LoadErrorKind::Mismatch,
        format!(
            "this process already has another shared ggml ({which}), and mixing the two would crash"
        ),
        "link the other ggml statically and do not export its symbols, as whisper-rs does by default",
    )
}
