//! The cells that all sequences share: who holds them, and who makes way.

use super::prompt_cache::PromptCache;
use super::sequences::Sequences;
use crate::native::ContextParams;
use crate::plan::USUAL_POOL;
use crate::{Error, Result, Shortfall, Token};

/// For drafts, which can also do without.
const SLACK: usize = ContextParams::DRAFT_ROWS;
/// A request waits unless it and the running ones could each add this many tokens.
const HEADROOM: usize = 128;
/// Fewer idle cells cost the others less than a copy would.
const WORTH_CLEARING: usize = 2048;
/// Beside the prefill of this many tokens, the time to save a conversation hardly shows.
pub(super) const LONG_PROMPT: usize = 1024;

pub(super) struct Pool {
    /// The cells that each sequence's request needs; 0 if it is idle.
    claims: Vec<usize>,
    /// The least recently used first.
    by_use: Vec<usize>,
    /// The size past which memory was refused. That is tried again once all are idle.
    ceiling: Option<usize>,
    /// Attention spans them, or they take the expert cache's memory.
    idle_cells_cost: bool,
}

impl Pool {
    pub(super) fn new(sequences: usize, idle_cells_cost: bool) -> Self {
        Self {
            claims: vec![0; sequences],
            by_use: (0..sequences).collect(),
            ceiling: None,
            idle_cells_cost,
        }
    }

    /// The least recently used first.
    pub(super) fn idle(&self) -> impl Iterator<Item = usize> {
        (self.by_use.iter().copied()).filter(|&sequence| self.claims[sequence] == 0)
    }

    pub(super) fn release(&mut self, sequence: usize) {
        if std::mem::take(&mut self.claims[sequence]) > 0 {
            self.by_use.retain(|&other| other != sequence);
            self.by_use.push(sequence);
        }
        self.ceiling
            .take_if(|_| self.claims.iter().all(|&claim| claim == 0));
    }

    /// Whether one more request of `tokens` may run. A lone one always may.
    pub(super) fn admits(&self, sequences: &Sequences, tokens: usize) -> bool {
        let running = self.claims.iter().filter(|&&claim| claim > 0);
        let taken: usize = running.map(|claim| claim + HEADROOM).sum();
        taken == 0 || taken + tokens + HEADROOM <= self.capacity(sequences)
    }

    /// Whether the next long prompt is likely to move idle conversations out.
    pub(super) fn will_evict(&self, sequences: &Sequences) -> bool {
        self.idle_cells_cost
            || 2 * self.needed(sequences)
                > self.room_for_idle(sequences).min(self.capacity(sequences))
    }

    pub(super) fn has_one_request(&self) -> bool {
        self.idle().count() + 1 == self.claims.len()
    }

    pub(super) fn has_slack(&self, sequences: &Sequences) -> bool {
        self.needed(sequences) + SLACK <= sequences.cells()
    }

    /// Gives `sequence` room for `tokens`: by moving idle conversations to RAM, or by growing.
    pub(super) fn claim(
        &mut self,
        sequences: &mut Sequences,
        prompt_cache: &mut PromptCache,
        sequence: usize,
        tokens: usize,
    ) -> Result<()> {
        self.claims[sequence] = tokens.max(1);
        let mut refusal = None;
        loop {
            let (needed, capacity) = (self.needed(sequences), self.capacity(sequences));
            let idle = self
                .idle()
                .find(|&other| sequences.records[other].len() > 0);
            match idle {
                Some(other) if needed + SLACK > capacity.min(self.room_for_idle(sequences)) => {
                    prompt_cache.move_out(sequences, other)
                }
                None if needed > capacity => {
                    return Err(refusal.unwrap_or_else(|| full(needed, capacity)));
                }
                _ => match sequences.reserve((needed + SLACK).min(capacity)) {
                    Err(error @ Error::OutOfMemory(_)) if refusal.is_none() => {
                        (self.ceiling, refusal) = (Some(sequences.cells()), Some(error));
                    }
                    reserved => return reserved,
                },
            }
        }
    }

    /// Moves the long idle conversations that would slow `prompt` down to RAM, unless it would notice the wait.
    pub(super) fn clear_way(
        &self,
        sequences: &mut Sequences,
        prompt_cache: &mut PromptCache,
        sequence: usize,
        prompt: &[Token],
    ) {
        let new_tokens = prompt.len() - sequences.records[sequence].overlap(prompt);
        for other in self.idle().filter(|&other| other != sequence) {
            let record = &sequences.records[other];
            // Even a back end that can skip other cells is slower at that.
            let gains = self.idle_cells_cost
                || sequences.lease.params().on_gpu && 2 * new_tokens > record.len();
            if gains
                && record.len() - record.overlap(prompt) >= WORTH_CLEARING
                && (prompt_cache.holds(record)
                    || new_tokens >= LONG_PROMPT && prompt_cache.keep_all(sequences, other))
            {
                sequences.clear(other);
            }
        }
    }

    /// Cells that two sequences share count twice, as they do once the pool has grown.
    fn needed(&self, sequences: &Sequences) -> usize {
        let lengths = sequences.records.iter().map(|record| record.len());
        lengths
            .zip(&self.claims)
            .map(|(length, &claim)| length.max(claim))
            .sum()
    }

    /// Past this, idle conversations leave before the pool grows, which copies all that it holds.
    fn room_for_idle(&self, sequences: &Sequences) -> usize {
        match sequences.lease.params().expert_cache.bytes {
            0 => sequences.cells().max(USUAL_POOL),
            _ => sequences.cells(),
        }
    }

    fn capacity(&self, sequences: &Sequences) -> usize {
        self.ceiling.unwrap_or(sequences.sizes.limit)
    }
}

fn full(needed: usize, capacity: usize) -> Error {
    Error::OutOfMemory(Box::new(Shortfall {
        device: "the KV cache".into(),
        cause: format!("{needed} tokens are needed, and it cannot grow past {capacity}"),
        would_fit: None,
    }))
}
