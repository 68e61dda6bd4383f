//! Saving a state while the next batch runs, so that the copy delays nobody.

use std::ptr::NonNull;

use ggml_hip_sys::raw;

use super::{Failure, Native};

/// How much of a state is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// What cannot be rewound: recurrent layers, and those with a sliding window.
    Checkpoint,
}

/// Gets the buffer back, once it holds the whole state.
pub(crate) type OnSaved = Box<dyn FnOnce(Vec<u8>) + Send>;

/// Its context owns it, and finishes it before the memory changes in any other way than the shim allows.
pub(super) struct PendingSave {
    native: Native,
    pointer: NonNull<raw::lh_pending_save>,
    /// The shim holds the address of these bytes.
    state: Vec<u8>,
    on_saved: Option<OnSaved>,
}

impl PendingSave {
    /// Begins to write the first `size` bytes of `state`.
    ///
    /// # Safety
    ///
    /// `context` is live until this is finished or dropped, and has that sequence.
    pub(super) unsafe fn begin(
        (native, context): (Native, *mut raw::llama_context),
        (sequence, extent): (raw::llama_seq_id, Extent),
        (mut state, size): (Vec<u8>, usize),
        on_saved: OnSaved,
    ) -> Result<Self, Failure> {
        if size > state.len() {
            return Err(Failure::new("the state does not fit its buffer"));
        }
        // SAFETY: the caller's promise, and the bytes neither move nor are read until this is finished.
        let pointer = native.pointer(|shim| unsafe {
            shim.lh_sequence_save_begin(
                context,
                sequence,
                extent == Extent::Checkpoint,
                state.as_mut_ptr(),
                size,
            )
        })?;
        Ok(Self {
            native,
            pointer,
            state,
            on_saved: Some(on_saved),
        })
    }

    pub(super) fn raw(&self) -> *mut raw::lh_pending_save {
        self.pointer.as_ptr()
    }

    /// If the rest cannot be copied, the state is lost, which costs time and no answer.
    pub(super) fn finish(mut self) {
        // SAFETY: the context and the bytes are live.
        let finish = |shim: &raw::Shim| unsafe { shim.lh_pending_save_finish(self.raw()) };
        match (self.native.check(finish), self.on_saved.take()) {
            (Ok(()), Some(on_saved)) => on_saved(std::mem::take(&mut self.state)),
            (Ok(()), None) => {}
            (Err(failure), _) => {
                tracing::warn!(target: "llama_hip", "a state was not saved: {}", failure.reason)
            }
        }
    }
}

impl Drop for PendingSave {
    fn drop(&mut self) {
        // SAFETY: it is ours alone, and freeing it touches neither the context nor the bytes.
        (self.native).call(|shim| unsafe { shim.lh_pending_save_free(self.raw()) });
    }
}
