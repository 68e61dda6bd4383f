//! What is known of a sequence, in a slot or in RAM.

use super::checkpoints::Checkpoints;
use super::rope_factors::RopeFactors;
use crate::Token;
use crate::media::cells;

#[derive(Clone)]
pub(super) struct SequenceRecord {
    tokens: Vec<Token>,
    /// How many of them take no position.
    unplaced: usize,
    /// The tokens of its last prompt's messages. A next turn keeps them, but may spell the reply otherwise.
    pub(super) asked: usize,
    pub(super) checkpoints: Checkpoints,
    factors: RopeFactors,
}

impl SequenceRecord {
    /// An empty one, for tokens that are evaluated with `factors`.
    pub(super) fn new(factors: RopeFactors) -> Self {
        Self {
            tokens: Vec::new(),
            unplaced: 0,
            asked: 0,
            checkpoints: Checkpoints::default(),
            factors,
        }
    }

    pub(super) fn factors(&self) -> RopeFactors {
        self.factors
    }

    pub(super) fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    pub(super) fn extend(&mut self, tokens: &[Token]) {
        self.tokens.extend(tokens);
        self.unplaced += cells::unplaced(tokens);
    }

    /// The position of what follows the first `length` tokens, which cut no part of a picture.
    pub(super) fn position(&self, length: usize) -> usize {
        let later = self.tokens.get(length..).filter(|_| self.unplaced > 0);
        length + later.map_or(0, cells::unplaced) - self.unplaced
    }

    /// How much of the start of `prompt` it holds. The last token never counts: it must be
    /// evaluated again to give logits.
    pub(super) fn overlap(&self, prompt: &[Token]) -> usize {
        if !self.factors.suit(prompt.len()) {
            return 0;
        }
        let length = common_length(&self.tokens, &prompt[..prompt.len().saturating_sub(1)]);
        cells::whole(prompt, length).min(cells::whole(&self.tokens, length))
    }

    /// Whether `prompt` is the same conversation, going on or repeated.
    pub(super) fn is_continued_by(&self, prompt: &[Token]) -> bool {
        let asked = &self.tokens[..self.asked.min(self.tokens.len())];
        !asked.is_empty() && prompt.starts_with(asked)
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.unplaced = length - self.position(length);
        self.tokens.truncate(length);
        self.checkpoints.truncate(length);
    }
}

pub(crate) fn common_length(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
