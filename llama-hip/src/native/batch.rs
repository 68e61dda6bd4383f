//! The tokens of one step, from any number of sequences.

use ggml_hip_sys::raw;

use crate::Token;

/// A token, and the place at which it extends a sequence.
#[derive(Clone, Copy)]
pub(crate) struct NextToken {
    pub(crate) sequence: usize,
    pub(crate) token: Token,
    pub(crate) position: usize,
}

#[derive(Default)]
pub(crate) struct Batch {
    tokens: Vec<raw::llama_token>,
    positions: Vec<raw::llama_pos>,
    sequences: Vec<raw::llama_seq_id>,
    wants_output: Vec<i8>,
}

impl Batch {
    pub(crate) fn push(
        &mut self,
        token: Token,
        position: usize,
        sequence: usize,
        wants_output: bool,
    ) {
        // llama.cpp refuses a batch in which any of these is out of range.
        self.tokens.push(token.cast_signed());
        self.positions.push(position.try_into().unwrap_or(-1));
        self.sequences.push(sequence.try_into().unwrap_or(-1));
        self.wants_output.push(wants_output.into());
    }

    pub(crate) fn len(&self) -> usize {
        self.tokens.len()
    }

    pub(crate) fn clear(&mut self) {
        self.tokens.clear();
        self.positions.clear();
        self.sequences.clear();
        self.wants_output.clear();
    }

    pub(crate) fn sequences(&self) -> impl Iterator<Item = usize> {
        self.sequences.iter().map(|&sequence| sequence as usize)
    }

    /// Each token with its sequence and position, and whether it wants output.
    pub(super) fn entries(&self) -> impl Iterator<Item = (NextToken, bool)> {
        (0..self.len()).map(|index| {
            let entry = NextToken {
                sequence: self.sequences[index] as usize,
                token: self.tokens[index].cast_unsigned(),
                position: self.positions[index] as usize,
            };
            (entry, self.wants_output[index] != 0)
        })
    }

    /// The indices of the tokens that want output.
    pub(super) fn outputs(&self) -> impl Iterator<Item = i32> {
        (0..)
            .zip(&self.wants_output)
            .filter(|&(_, &wants)| wants != 0)
            .map(|(index, _)| index)
    }

    /// The raw batch is valid inside `read`, and llama.cpp does not write through its pointers.
    pub(super) fn with_raw<T>(&self, read: impl FnOnce(&raw::llama_batch) -> T) -> T {
        let mut sequence_counts = vec![1; self.len()];
        let mut sequence_lists: Vec<_> = self
            .sequences
            .iter()
            .map(|sequence| std::ptr::from_ref(sequence).cast_mut())
            .collect();
        read(&raw::llama_batch {
            n_tokens: self.len().try_into().unwrap_or(0),
            token: self.tokens.as_ptr().cast_mut(),
            embd: std::ptr::null_mut(),
            pos: self.positions.as_ptr().cast_mut(),
            n_seq_id: sequence_counts.as_mut_ptr(),
            seq_id: sequence_lists.as_mut_ptr(),
            logits: self.wants_output.as_ptr().cast_mut(),
        })
    }
}
