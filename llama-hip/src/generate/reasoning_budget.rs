//! Closing a model's reasoning once it has had its tokens.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::text::Tokenizer;
use crate::{Result, Token};

/// Above any real logit at any temperature. It is no mask, so a grammar that forbids the token has another.
const FORCED: f32 = 1e6;
/// The most tokens that it waits for a character to end, in case the model writes no valid text.
const LONGEST_OVERRUN: usize = 16;

pub(crate) struct ReasoningBudget {
    tokenizer: Arc<Tokenizer>,
    /// What the reply must still write for its reasoning to begin, without white space.
    opener: Vec<u8>,
    /// The marker that ends it.
    end: Vec<u8>,
    closer: VecDeque<Token>,
    budget: usize,
    spent: usize,
    /// The last bytes of the reasoning.
    tail: Vec<u8>,
}

impl ReasoningBudget {
    /// `opener` is empty if the prompt has begun the reasoning. `closer` leads from its text to `end`, with that.
    pub(crate) fn new(
        tokenizer: &Arc<Tokenizer>,
        [opener, closer, end]: [&str; 3],
        budget: usize,
    ) -> Result<Self> {
        Ok(Self {
            opener: solid(opener.as_bytes()),
            end: end.into(),
            closer: tokenizer.encode_continuation(closer)?.into(),
            tokenizer: Arc::clone(tokenizer),
            budget,
            spent: 0,
            tail: Vec::new(),
        })
    }

    fn due(&self) -> Option<Token> {
        let last = self.tail.utf8_chunks().last();
        let is_whole = last.is_none_or(|chunk| chunk.invalid().is_empty());
        let overrun = self.spent.checked_sub(self.budget)?;
        let is_due = self.opener.is_empty() && (is_whole || overrun >= LONGEST_OVERRUN);
        self.closer.front().copied().filter(|_| is_due)
    }

    pub(super) fn apply(&self, logits: &mut [f32]) {
        if let Some(logit) = self.due().and_then(|token| logits.get_mut(token as usize)) {
            *logit = FORCED;
        }
    }

    /// Says whether it has more to do.
    pub(super) fn accept(&mut self, token: Token) -> bool {
        if self.due() == Some(token) {
            self.closer.pop_front();
            return !self.closer.is_empty();
        }
        let piece = self.tokenizer.piece(token);
        if !self.opener.is_empty() {
            let written = solid(piece);
            let shared = written.len().min(self.opener.len());
            return self
                .opener
                .drain(..shared)
                .eq(written[..shared].iter().copied());
        }
        self.spent += 1;
        let kept = self.end.len().max(size_of::<char>());
        self.tail.drain(..self.tail.len().saturating_sub(kept));
        self.tail.extend(piece);
        !self
            .tail
            .windows(self.end.len())
            .any(|part| part == self.end)
    }
}

fn solid(text: &[u8]) -> Vec<u8> {
    Vec::from_iter(
        text.iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace()),
    )
}
