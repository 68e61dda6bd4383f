//! A sequence's state, as bytes.

use std::ptr;

use super::{Context, Failure};

/// How much of a state is meant.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Whole,
    /// What cannot be rewound: recurrent layers, and those with a sliding window.
    Checkpoint,
}

impl Context {
    /// The bytes that [`save`](Self::save) needs.
    pub(super) fn saved_size(&mut self, sequence: usize, extent: Extent) -> Result<usize, Failure> {
        self.write_state(sequence, extent, None)
    }

    /// Fills `state`, which has the [`saved_size`](Self::saved_size).
    pub(super) fn save(
        &mut self,
        sequence: usize,
        extent: Extent,
        state: &mut [u8],
    ) -> Result<(), Failure> {
        self.write_state(sequence, extent, Some(state)).map(drop)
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

    fn write_state(
        &mut self,
        sequence: usize,
        extent: Extent,
        state: Option<&mut [u8]>,
    ) -> Result<usize, Failure> {
        let (native, sequence) = (self.native(), self.sequence_id(sequence)?);
        let save = match extent {
            Extent::Whole => native.runtime().shim().lh_sequence_save,
            Extent::Checkpoint => native.runtime().shim().lh_checkpoint_save,
        };
        let (data, mut size) = state.map_or((ptr::null_mut(), 0), |state| {
            (state.as_mut_ptr(), state.len())
        });
        // SAFETY: the sequence is in range, and `data` is null or has `size` writable bytes.
        native.check(|_| unsafe { save(self.raw(), sequence, data, &mut size) })?;
        Ok(size)
    }

    pub(super) fn restore(
        &mut self,
        sequence: usize,
        extent: Extent,
        state: &[u8],
    ) -> Result<(), Failure> {
        let (native, sequence) = (self.native(), self.sequence_id(sequence)?);
        let restore = match extent {
            Extent::Whole => native.runtime().shim().lh_sequence_restore,
            Extent::Checkpoint => native.runtime().shim().lh_checkpoint_restore,
        };
        // SAFETY: the sequence is in range, and llama.cpp bounds its reads by the length.
        native.check(|_| unsafe { restore(self.raw(), sequence, state.as_ptr(), state.len()) })
    }
}
