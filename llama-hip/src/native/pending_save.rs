//! Saving a state while the next batch runs, so that the copy delays nobody.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use ggml_hip_sys::raw;

use super::{Failure, Native};
use crate::lock::lock;

/// How much of a state is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Whole,
    /// What cannot be rewound: recurrent layers, and those with a sliding window.
    Checkpoint,
}

/// The buffer of one state, of which a model and its draft head each write a part.
pub(super) struct SaveBuffer {
    /// The shim holds addresses in these bytes.
    state: Vec<u8>,
    /// The parts that are not yet begun.
    unclaimed: Range<usize>,
    unwritten: usize,
    on_saved: Option<Box<dyn FnOnce(Vec<u8>) + Send>>,
}

impl SaveBuffer {
    /// `on_saved` gets `state` back once its first `size` bytes are written.
    pub(super) fn new(
        state: Vec<u8>,
        size: usize,
        on_saved: impl FnOnce(Vec<u8>) + Send + 'static,
    ) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            unclaimed: 0..size.min(state.len()),
            unwritten: size,
            state,
            on_saved: Some(Box::new(on_saved)),
        }))
    }

    /// The next `size` bytes, which nothing else is given.
    fn claim(&mut self, size: usize) -> Result<*mut u8, Failure> {
        if size == 0 || size > self.unclaimed.len() {
            return Err(Failure::new("the state does not fit its buffer"));
        }
        let part = self.state.as_mut_ptr().wrapping_add(self.unclaimed.start);
        self.unclaimed.start += size;
        Ok(part)
    }

    fn count_written(&mut self, size: usize) {
        self.unwritten -= size;
        if let Some(on_saved) = self.on_saved.take_if(|_| self.unwritten == 0) {
            on_saved(std::mem::take(&mut self.state));
        }
    }
}

/// Its context owns it, and finishes it before the memory changes in any other way than the shim allows.
pub(super) struct PendingSave {
    native: Native,
    pointer: NonNull<raw::lh_pending_save>,
    destination: Arc<Mutex<SaveBuffer>>,
    size: usize,
}

impl PendingSave {
    /// Begins to write the next `size` bytes of `destination`.
    ///
    /// # Safety
    ///
    /// `context` is live until this is finished or dropped, and has that sequence.
    pub(super) unsafe fn begin(
        (native, context): (Native, *mut raw::llama_context),
        (sequence, extent): (raw::llama_seq_id, Extent),
        (destination, size): (Arc<Mutex<SaveBuffer>>, usize),
    ) -> Result<Self, Failure> {
        let (part, is_checkpoint) = (
            lock(&destination).claim(size)?,
            extent == Extent::Checkpoint,
        );
        // SAFETY: the caller's promise, and the bytes neither move nor are read until this is finished.
        let pointer = native.pointer(|shim| unsafe {
            shim.lh_sequence_save_begin(context, sequence, is_checkpoint, part, size)
        })?;
        Ok(Self {
            native,
            pointer,
            destination,
            size,
        })
    }

    pub(super) fn raw(&self) -> *mut raw::lh_pending_save {
        self.pointer.as_ptr()
    }

    /// If the rest cannot be copied, the state is lost, which costs time and no answer.
    pub(super) fn finish(self) {
        // SAFETY: the context and the bytes are live.
        let finish = |shim: &raw::Shim| unsafe { shim.lh_pending_save_finish(self.raw()) };
        match self.native.check(finish) {
            Ok(()) => lock(&self.destination).count_written(self.size),
            Err(failure) => {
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
