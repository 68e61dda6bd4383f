//! How large a conversation's state will be.

use super::sequences::{MemoryKind, Sequences};
use crate::native::Extent;

/// From the longest sequence that was measured.
#[derive(Default)]
pub(super) struct StateSize {
    tokens: usize,
    fixed: usize,
    growing: usize,
}

impl StateSize {
    /// `None` until some sequence holds tokens.
    pub(super) fn expected(&mut self, sequences: &mut Sequences, tokens: usize) -> Option<usize> {
        let lengths = sequences.records.iter().map(|record| record.len());
        // Measuring waits for a draft head, so it is seldom done.
        if let Some((length, longest)) = lengths.zip(0..).max().filter(|it| it.0 > 2 * self.tokens)
        {
            let whole = sequences.saved_size(longest, Extent::Whole)?;
            self.fixed = match sequences.memory {
                MemoryKind::Complete => 0,
                _ => sequences.saved_size(longest, Extent::Checkpoint)?,
            };
            (self.tokens, self.growing) = (length, whole.saturating_sub(self.fixed));
        }
        Some(self.fixed + self.growing.checked_div(self.tokens)? * tokens)
    }
}
