//! What is known of a sequence, in a slot or in RAM.

use super::checkpoints::Checkpoints;
use crate::Token;

#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) tokens: Vec<Token>,
    /// The tokens of its last prompt's messages. A next turn keeps them, but may spell the reply otherwise.
    pub(super) asked: usize,
    pub(super) checkpoints: Checkpoints,
}

impl Record {
    /// How much of the start of `prompt` it holds. The last token never counts: it must be
    /// evaluated again to give logits.
    pub(super) fn overlap(&self, prompt: &[Token]) -> usize {
        common_length(&self.tokens, &prompt[..prompt.len().saturating_sub(1)])
    }

    /// Whether `prompt` is the same conversation, going on or repeated.
    pub(super) fn is_continued_by(&self, prompt: &[Token]) -> bool {
        let asked = &self.tokens[..self.asked.min(self.tokens.len())];
        !asked.is_empty() && prompt.starts_with(asked)
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.tokens.truncate(length);
        self.checkpoints.truncate(length);
    }
}

pub(crate) fn common_length(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
