//! A multi-token prediction head: a small context that takes each token with the model's hidden state
//! of the one before it, and predicts the next.
//!
//! It lags behind the model, and catches up only for a draft or a full batch. So it never evaluates
//! a rejected token, and costs next to nothing while its drafts do not pay.

use super::backlog::Backlog;
use crate::Token;
use crate::native::{Batch, Context, Failure, NextToken};

pub(super) struct Head {
    pub(super) context: Context,
    pub(super) backlogs: Vec<Backlog>,
    /// Those of the model's running batch, each with the index of its hidden state.
    running: Vec<(usize, NextToken)>,
}

impl Head {
    pub(super) fn new(context: Context, sequences: usize) -> Self {
        Self {
            backlogs: vec![Backlog::at(0, vec![0.0; context.hidden_width()]); sequences],
            running: Vec::new(),
            context,
        }
    }

    /// Takes note of the batch that the model has just started.
    pub(super) fn follow(&mut self, entries: impl Iterator<Item = (NextToken, bool)>) {
        let of_outputs_only = self.context.shares_cache();
        let with_states = entries.filter(|&(_, is_output)| is_output || !of_outputs_only);
        self.running = with_states.map(|(entry, _)| entry).enumerate().collect();
    }

    /// The same for a picture, of which only some cells are `kept`.
    pub(super) fn follow_cells(&mut self, kept: impl Iterator<Item = (usize, NextToken)>) {
        self.running = kept.filter(|_| !self.context.shares_cache()).collect();
    }

    /// Waits for that batch, and takes its hidden states. This must come before the model starts another.
    pub(super) fn collect(&mut self, model: &mut Context) -> Result<(), Failure> {
        let Some(&(last, _)) = self.running.last() else {
            return Ok(());
        };
        let width = model.hidden_width();
        // SAFETY: `running` has the indices of hidden states that the model's last batch gives.
        let states = unsafe { model.hidden_states(last + 1) }?;
        for (index, entry) in self.running.drain(..) {
            let state = &states[index * width..][..width];
            self.backlogs[entry.sequence].push(entry.token, entry.position, state);
        }
        Ok(())
    }

    /// Whether enough is waiting for a batch that is worth its overhead.
    pub(super) fn is_behind(&self) -> bool {
        2 * self.backlogs.iter().map(Backlog::len).sum::<usize>() >= self.context.batch_limit()
    }

    /// Evaluates all that was collected.
    pub(super) fn catch_up(&mut self) -> Result<(), Failure> {
        let (mut batch, mut states) = (Batch::default(), Vec::new());
        let has_cache = !self.context.shares_cache();
        for (sequence, backlog) in self.backlogs.iter_mut().enumerate() {
            for (token, position, state) in backlog.entries().filter(|_| has_cache) {
                batch.push(token, position, sequence, false);
                states.extend(state);
                if batch.len() == self.context.batch_limit() {
                    self.context.decode_after(&batch, &states)?;
                    batch.clear();
                    states.clear();
                }
            }
            if backlog.len() > 0 {
                backlog.restart(backlog.end());
            }
        }
        match batch.len() {
            0 => Ok(()),
            _ => self.context.decode_after(&batch, &states),
        }
    }

    pub(super) fn truncate(&mut self, sequence: usize, position: usize) -> Result<(), Failure> {
        (self.running).retain(|(_, entry)| entry.sequence != sequence || entry.position < position);
        if self.backlogs[sequence].truncate(position) {
            return Ok(());
        }
        // Even a head that cannot be rewound can start anew from here.
        (self.context.truncate(sequence, position)).or_else(|_| self.context.truncate(sequence, 0))
    }

    /// Only after [`catch_up`](Self::catch_up).
    pub(super) fn copy(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        self.backlogs[to] = self.backlogs[from].clone();
        self.context.copy(from, to)
    }

    /// The same. Gives `length` tokens to follow each of `starts`, or fewer if `choose` finds none.
    pub(super) fn draft(
        &mut self,
        starts: &[NextToken],
        length: usize,
        choose: impl Fn(&[f32]) -> Option<Token>,
    ) -> Result<Vec<Vec<Token>>, Failure> {
        let mut drafts = vec![Vec::new(); starts.len()];
        let last_state = |start: &NextToken| self.backlogs[start.sequence].last_state();
        let mut states: Vec<_> = starts.iter().flat_map(last_state).copied().collect();
        // One that shares the model's cache adds nothing to it.
        let stride = usize::from(!self.context.shares_cache());
        for step in 0..length {
            let mut batch = Batch::default();
            for (start, draft) in starts.iter().zip(&drafts) {
                let token = draft.last().copied().unwrap_or(start.token);
                batch.push(token, start.position + stride * step, start.sequence, true);
            }
            self.context.decode_after(&batch, &states)?;
            let rows = self.context.logits()?;
            let Some(tokens) = rows
                .iter()
                .map(|row| choose(row))
                .collect::<Option<Vec<_>>>()
            else {
                break;
            };
            (drafts.iter_mut().zip(tokens)).for_each(|(draft, token)| draft.push(token));
            // SAFETY: each token of that batch was an output.
            unsafe { self.context.hidden_states(starts.len()) }?.clone_into(&mut states);
        }
        for start in starts {
            self.context.truncate(start.sequence, start.position)?;
        }
        Ok(drafts)
    }
}
