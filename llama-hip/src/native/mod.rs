//! The owners of native pointers. All of this crate's `unsafe` is below this module, and each type
//! here is sound for any argument that the rest of the crate can give it.

#![allow(unsafe_code)]

mod backend;
mod batch;
mod context;
mod grammar;
mod log;
mod model;
mod params;
#[cfg(feature = "import")]
mod quantize;
mod template;
#[cfg(test)]
pub(crate) mod upstream_sampler;

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Once, PoisonError, RwLock};

use ggml_hip_sys::{Runtime, raw};

pub(crate) use self::backend::{BackendDevice, DeviceKind};
pub(crate) use self::batch::Batch;
pub(crate) use self::context::Context;
pub(crate) use self::grammar::Grammar;
pub(crate) use self::model::{Model, TokenKind};
pub(crate) use self::params::{ContextParams, ModelParams, Purpose};
#[cfg(feature = "import")]
pub(crate) use self::quantize::quantize;
pub(crate) use self::template::{ParsedReply, Template, Turn};

/// llama.cpp's reason for a failure. The caller knows what was being done, and makes the [`crate::Error`].
#[derive(Clone, Debug)]
pub(crate) struct Failure(pub(crate) String);

impl Failure {
    pub(crate) fn is_out_of_memory(&self) -> bool {
        ["to allocate", "out of memory", "bad_alloc"]
            .iter()
            .any(|sign| self.0.contains(sign))
    }
}

/// Loading a module changes ggml's registry, which any other call may be reading.
static REGISTRY: RwLock<()> = RwLock::new(());

thread_local! {
    /// Set while this thread holds `REGISTRY`, so that a callback may use the API too.
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// The loaded libraries.
#[derive(Clone, Copy)]
pub(crate) struct Native(&'static Runtime);

impl Native {
    pub(crate) fn get() -> crate::Result<Self> {
        static LOG: Once = Once::new();
        let native = Self(ggml_hip_sys::runtime()?);
        LOG.call_once(|| log::forward_to_tracing(native));
        Ok(native)
    }

    pub(crate) fn runtime(self) -> &'static Runtime {
        self.0
    }

    fn llama(self) -> &'static raw::Llama {
        self.0.llama()
    }

    /// Runs `call`, which must not panic, while no module is being loaded.
    fn call<T>(self, call: impl FnOnce(&raw::Shim) -> T) -> T {
        let nested = IN_CALL.replace(true);
        let _registry = (!nested).then(|| REGISTRY.read().unwrap_or_else(PoisonError::into_inner));
        let result = call(self.0.shim());
        IN_CALL.set(nested);
        result
    }

    /// Runs a shim function that fails by returning false.
    fn check(self, call: impl FnOnce(&raw::Shim) -> bool) -> Result<(), Failure> {
        if self.call(call) {
            Ok(())
        } else {
            Err(self.last_error())
        }
    }

    /// Runs a shim function that fails by returning null.
    fn pointer<T>(self, call: impl FnOnce(&raw::Shim) -> *mut T) -> Result<NonNull<T>, Failure> {
        NonNull::new(self.call(call)).ok_or_else(|| self.last_error())
    }

    fn last_error(self) -> Failure {
        // SAFETY: the shim returns this thread's own terminated buffer.
        Failure(unsafe { c_string(self.0.shim().lh_last_error()) })
    }
}

fn c_path(path: &Path) -> Result<CString, Failure> {
    CString::new(path.as_os_str().as_encoded_bytes())
        .map_err(|_| Failure("the path holds a NUL character".into()))
}

fn lend(text: &str) -> raw::lh_text {
    raw::lh_text {
        data: text.as_ptr().cast(),
        size: text.len(),
    }
}

/// # Safety
/// `text` must be null or terminated.
unsafe fn c_string(text: *const c_char) -> String {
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
unsafe fn copy(text: raw::lh_text) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(text.data.cast(), text.size) })
        .into_owned()
}
