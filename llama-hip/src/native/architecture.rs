//! What llama.cpp knows of an architecture before any model is loaded.

use std::ffi::CString;

use super::Native;

/// How a model takes back the tokens of a wrong draft.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Undo {
    /// It drops them from its KV cache.
    Truncation,
    /// It keeps copies of its recurrent state.
    Rollback,
    Impossible,
}

impl Native {
    pub(crate) fn undo_of(self, architecture: &str) -> Undo {
        let name = CString::new(architecture).unwrap_or_default();
        // SAFETY: both only read the name, and take an unknown one.
        self.call(|shim| unsafe {
            if shim.lh_architecture_has_rollback(name.as_ptr()) {
                Undo::Rollback
            } else if shim.lh_architecture_is_recurrent(name.as_ptr()) {
                Undo::Impossible
            } else {
                Undo::Truncation
            }
        })
    }
}
