//! llama.cpp's GBNF matcher.

use std::ffi::CString;
use std::ptr::NonNull;
use std::sync::Arc;

use ggml_hip_sys::raw;

use super::{Failure, Model};
use crate::Token;

pub(crate) struct Grammar {
    pointer: NonNull<raw::lh_grammar>,
    /// A failed step leaves the matcher in a state that llama.cpp aborts on.
    failed: bool,
    /// The first bytes of a character whose end is still to come.
    incomplete: Vec<u8>,
    model: Arc<Model>,
}

// SAFETY: a grammar is plain data, with a pointer to the vocabulary that `model` keeps alive.
unsafe impl Send for Grammar {}

impl Grammar {
    pub(crate) fn new(model: &Arc<Model>, gbnf: &str) -> Result<Self, Failure> {
        let gbnf = CString::new(gbnf).map_err(|_| Failure::new("it holds a NUL character"))?;
        // SAFETY: the vocabulary is live, and the text is terminated.
        let pointer = model
            .native
            .pointer(|shim| unsafe { shim.lh_grammar_new(model.vocab, gbnf.as_ptr()) })?;
        // SAFETY: it was just made for this model.
        Ok(unsafe { Self::own(model, pointer) })
    }

    /// # Safety
    /// `pointer` must be a live grammar over the vocabulary of `model`, with no other owner.
    pub(super) unsafe fn own(model: &Arc<Model>, pointer: NonNull<raw::lh_grammar>) -> Self {
        Self {
            pointer,
            failed: false,
            incomplete: Vec::new(),
            model: Arc::clone(model),
        }
    }

    fn step(
        &mut self,
        call: impl FnOnce(&raw::Shim, *mut raw::lh_grammar) -> bool,
    ) -> Result<(), Failure> {
        if self.failed {
            return Err(Failure::new("the grammar has failed"));
        }
        self.model
            .native
            .check(|shim| call(shim, self.pointer.as_ptr()))
            .inspect_err(|_| self.failed = true)
    }

    /// Advances over `token` if it can come next, and says whether it did.
    pub(crate) fn try_accept(&mut self, token: Token) -> Result<bool, Failure> {
        // llama.cpp takes overlong forms, surrogates and stray bytes for characters.
        let mut bytes = self.incomplete.clone();
        self.model.piece(token, &mut bytes)?;
        let whole = match str::from_utf8(&bytes) {
            Ok(text) => text.len(),
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            Err(_) => return Ok(false),
        };
        let (token, mut allowed) = (token.cast_signed(), false);
        // SAFETY: the grammar is live; a wrong id throws, and the shim catches that.
        self.step(|shim, grammar| unsafe { shim.lh_grammar_allows(grammar, token, &mut allowed) })?;
        if allowed {
            // SAFETY: the token is allowed, so llama.cpp does not abort on it.
            self.step(|shim, grammar| unsafe { shim.lh_grammar_accept(grammar, token) })?;
            self.incomplete = bytes.split_off(whole);
        }
        Ok(allowed)
    }

    /// Rules out the tokens that cannot come next, but for some that are not UTF-8. This takes milliseconds.
    pub(crate) fn mask(&mut self, logits: &mut [f32]) -> Result<(), Failure> {
        // SAFETY: the grammar is live, and the pointer and length are one slice's.
        self.step(|shim, grammar| unsafe {
            shim.lh_grammar_mask(grammar, logits.as_mut_ptr(), logits.len())
        })
    }
}

impl Drop for Grammar {
    fn drop(&mut self) {
        // SAFETY: the grammar is live and ours alone.
        self.model
            .native
            .call(|shim| unsafe { shim.lh_grammar_free(self.pointer.as_ptr()) });
    }
}
