//! The loaded libraries, and the way into them.

use std::path::Path;
use std::ptr::NonNull;
use std::sync::Once;

use ggml_hip_sys::{LoadError, Runtime, raw};

use super::{Failure, c_string, locks, log};
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct Native(&'static Runtime);

impl Native {
    /// ggml's own limit.
    pub(crate) const MAX_THREADS: usize = 512;

    pub(crate) fn get() -> Result<Self, LoadError> {
        static LOG: Once = Once::new();
        let native = Self(ggml_hip_sys::runtime()?);
        LOG.call_once(|| {
            // SAFETY: the callback may be called on any thread, for the rest of the process.
            native.call(|shim| unsafe { shim.lh_log_set(Some(log::forward_to_tracing)) })
        });
        Ok(native)
    }

    pub(crate) fn runtime(self) -> &'static Runtime {
        self.0
    }

    pub(super) fn llama(self) -> &'static raw::Llama {
        self.0.llama()
    }

    /// Runs `call`, which must not panic, while no module is being loaded.
    pub(super) fn call<T>(self, call: impl FnOnce(&raw::Shim) -> T) -> T {
        locks::using_registry(|| call(self.0.shim()))
    }

    /// Runs a shim function that fails by returning false.
    pub(super) fn check(self, call: impl FnOnce(&raw::Shim) -> bool) -> Result<(), Failure> {
        if self.call(call) {
            Ok(())
        } else {
            Err(self.last_error())
        }
    }

    /// Runs a shim function that fails by returning null.
    pub(super) fn pointer<T>(
        self,
        call: impl FnOnce(&raw::Shim) -> *mut T,
    ) -> Result<NonNull<T>, Failure> {
        NonNull::new(self.call(call)).ok_or_else(|| self.last_error())
    }

    fn last_error(self) -> Failure {
        let shim = self.0.shim();
        // SAFETY: both read this thread's own record, whose text is terminated.
        unsafe {
            Failure {
                is_out_of_memory: shim.lh_last_error_is_out_of_memory(),
                ..Failure::new(c_string(shim.lh_last_error()))
            }
        }
    }

    /// The error for a file that llama.cpp would not take.
    pub(crate) fn refusal(self, path: &Path, failure: Failure) -> Error {
        Error::Load {
            path: path.to_owned(),
            // SAFETY: returns a static string.
            llama_cpp: unsafe { c_string(self.llama().llama_version()) },
            reason: failure.reason,
        }
    }
}
