//! A state in RAM, which may still be on its way there.

use std::sync::{Arc, OnceLock};

use crate::native::{Decoder, Extent, Failure};
use crate::plan::StateBuffer;

pub(super) struct SavedState {
    pub(super) size: usize,
    pub(super) capacity: usize,
    /// Empty until the copy is complete.
    buffer: Arc<OnceLock<StateBuffer>>,
}

impl SavedState {
    pub(super) fn complete(buffer: StateBuffer) -> Self {
        Self {
            size: buffer.bytes().len(),
            capacity: buffer.capacity(),
            buffer: Arc::new(buffer.into()),
        }
    }

    /// The context's next batch completes it. `size` is the sequence's `saved_size`.
    pub(super) fn begin(
        context: &mut Decoder,
        (sequence, extent): (usize, Extent),
        (room, size): (StateBuffer, usize),
    ) -> Result<Self, Failure> {
        let (capacity, buffer) = (room.capacity(), Arc::new(OnceLock::new()));
        let ((bytes, take_back), filled) = (room.lend(size), Arc::clone(&buffer));
        let on_saved = move |bytes| _ = filled.set(take_back(bytes));
        context.begin_save(sequence, extent, (bytes, size), on_saved)?;
        Ok(Self {
            size,
            capacity,
            buffer,
        })
    }

    /// `None` unless it is complete.
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        self.buffer.get().map(StateBuffer::bytes)
    }

    /// The same.
    pub(super) fn into_buffer(self) -> Option<StateBuffer> {
        Arc::into_inner(self.buffer)?.into_inner()
    }
}
