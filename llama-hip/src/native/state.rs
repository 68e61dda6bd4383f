//! A sequence's state, as bytes.

use super::{Context, Extent, Failure};

impl Context {
    /// The bytes that its state takes.
    pub(super) fn saved_size(&mut self, sequence: usize, extent: Extent) -> Result<usize, Failure> {
        let (sequence, mut size) = (self.sequence_id(sequence)?, 0);
        let is_checkpoint = extent == Extent::Checkpoint;
        // SAFETY: the sequence is in range.
        self.native().check(|shim| unsafe {
            shim.lh_sequence_size(self.raw(), sequence, is_checkpoint, &mut size)
        })?;
        Ok(size)
    }

    /// Fills `start` from `from` on. It is the beginning of a whole state of `size`.
    pub(super) fn save_part(
        &mut self,
        sequence: usize,
        size: usize,
        start: &mut [u8],
        from: usize,
    ) -> Result<(), Failure> {
        let sequence = self.sequence_id(sequence)?;
        // SAFETY: the sequence is in range, and the shim writes nothing past `start.len()`.
        self.native().check(|shim| unsafe {
            shim.lh_sequence_save_part(
                self.raw(),
                sequence,
                start.as_mut_ptr(),
                size,
                from,
                start.len(),
            )
        })
    }

    pub(super) fn restore(
        &mut self,
        sequence: usize,
        extent: Extent,
        state: &[u8],
    ) -> Result<(), Failure> {
        let (native, sequence) = (self.native(), self.sequence_id(sequence)?);
        self.finish_saves();
        let (is_checkpoint, size) = (extent == Extent::Checkpoint, state.len());
        // SAFETY: the sequence is in range, and llama.cpp bounds its reads by the length.
        native.check(|shim| unsafe {
            shim.lh_sequence_restore(self.raw(), sequence, is_checkpoint, state.as_ptr(), size)
        })
    }
}
