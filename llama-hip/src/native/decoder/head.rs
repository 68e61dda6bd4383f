//! A multi-token prediction head: a small context that takes each token with the model's hidden state
//! of the one before it, and predicts the next.
//!
//! It lags behind the model, and catches up only for a draft or a full batch. So it never evaluates
//! a rejected token, and costs next to nothing while its drafts do not pay.

use std::sync::{Arc, OnceLock};

use super::backlog::Backlog;
use crate::Token;
use crate::native::{Batch, Context, ContextParams, Failure, Interrupt, NextToken};

/// Beyond this, some GPUs' products take a much slower kernel.
const MOST_PADDED_ROWS: usize = 8;

pub(super) struct Head {
    pub(super) context: Context,
    pub(super) backlogs: Vec<Backlog>,
    /// How many ways its cells are divided.
    parts: usize,
    /// Those of the model's running batch, each with the index of its hidden state.
    running: Vec<(usize, NextToken)>,
    /// Lent to the backlog of a long batch, since new pages would cost more than the head's work on it.
    spare: Vec<f32>,
    /// Each gets its sequence's end once the running batch is collected.
    wanted_ends: Vec<(usize, Arc<OnceLock<Backlog>>)>,
}

impl Head {
    pub(super) fn new(context: Context, params: ContextParams) -> Self {
        Self {
            backlogs: vec![Backlog::at(0, vec![0.0; context.hidden_width()]); params.sequences],
            parts: params.parts(),
            running: Vec::new(),
            spare: Vec::new(),
            wanted_ends: Vec::new(),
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
        let states = match self.running.last() {
            None => &[],
            // SAFETY: `running` has the indices of hidden states that the model's last batch gives.
            Some(&(last, _)) => unsafe { model.hidden_states(last + 1) }?,
        };
        let width = self.context.hidden_width();
        self.lend_spare();
        for (index, entry) in self.running.drain(..) {
            let state = &states[index * width..][..width];
            self.backlogs[entry.sequence].push(entry.token, entry.position, state);
        }
        self.give_ends();
        Ok(())
    }

    /// Starts the model's `next` batch, and collects a lone prompt's meanwhile, so that a GPU need not wait for that.
    /// `None`, and neither is done, if the running one must be collected first.
    pub(super) fn collect_during(
        &mut self,
        model: &mut Context,
        next: &Batch,
        interrupt: Interrupt<'_>,
    ) -> Option<Result<(), Failure>> {
        let first = (self.lone_prompt()).filter(|_| model.keeps_hidden_states_for(next))?;
        self.lend_spare();
        let tokens = self.running.drain(..).map(|(_, entry)| entry.token);
        let states = self.backlogs[first.sequence].extend(tokens, first.position);
        // SAFETY: the model keeps its last batch's hidden states, of which the first were those tokens'.
        let started = unsafe { model.decode_keeping(next, interrupt, states) };
        self.give_ends();
        Some(started)
    }

    /// The first token of the running batch, if that is long, and all of it follows on from there.
    fn lone_prompt(&self) -> Option<NextToken> {
        let &(_, first) = self.running.first()?;
        let follows = |(place, &(index, entry)): (usize, &(usize, NextToken))| {
            (index, entry.sequence, entry.position)
                == (place, first.sequence, first.position + place)
        };
        let is_long = self.running.len() > ContextParams::DRAFT_ROWS;
        (is_long && self.running.iter().enumerate().all(follows)).then_some(first)
    }

    fn lend_spare(&mut self) {
        if let Some((_, entry)) = self.running.get(ContextParams::DRAFT_ROWS) {
            self.backlogs[entry.sequence].take_if_larger(&mut self.spare);
        }
    }

    fn give_ends(&mut self) {
        for (sequence, end) in self.wanted_ends.drain(..) {
            let backlog = &self.backlogs[sequence];
            end.get_or_init(|| Backlog::at(backlog.end(), backlog.last_state().to_vec()));
        }
    }

    /// A sequence's next position and last hidden state, which are there once the running batch is collected.
    pub(super) fn end_of(&mut self, sequence: usize) -> Arc<OnceLock<Backlog>> {
        let end = Arc::default();
        self.wanted_ends.push((sequence, Arc::clone(&end)));
        end
    }

    /// Gives those that are wanted now, before a sequence changes.
    pub(super) fn settle_ends(&mut self, model: &mut Context) -> Result<(), Failure> {
        match self.wanted_ends.is_empty() {
            true => Ok(()),
            false => self.collect(model),
        }
    }

    /// Whether enough is waiting for a batch that is worth its overhead.
    pub(super) fn is_behind(&self) -> bool {
        2 * self.backlogs.iter().map(Backlog::len).sum::<usize>() >= self.context.batch_limit()
    }

    /// Evaluates all that was collected.
    pub(super) fn catch_up(&mut self) -> Result<(), Failure> {
        let has_cache = !self.context.shares_cache();
        let backlogs = self.backlogs.iter().enumerate().filter(|_| has_cache);
        let entries =
            backlogs.flat_map(|(sequence, it)| it.entries().map(move |it| (sequence, it)));
        for entries in Vec::from_iter(entries).chunks(self.context.batch_limit()) {
            let (mut batch, mut states) = (Batch::default(), Vec::new());
            for &(sequence, (token, position, state)) in entries {
                batch.push(token, position, sequence, false);
                states.push(state);
            }
            self.context.decode_after(&batch, &states)?;
        }
        for backlog in self.backlogs.iter_mut().filter(|it| it.len() > 0) {
            backlog.restart(backlog.end());
            backlog.give_if_larger(&mut self.spare);
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, sequence: usize, position: usize) -> Result<(), Failure> {
        (self.running).retain(|(_, entry)| entry.sequence != sequence || entry.position < position);
        if self.backlogs[sequence].truncate(position) {
            return Ok(());
        }
        // Even a head that cannot be rewound can start anew from here.
        (self.context.truncate(sequence, position)).or_else(|_| self.context.truncate(sequence, 0))
    }

    /// Only after [`collect`](Self::collect).
    pub(super) fn copy(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        self.catch_up()?;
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
        let padded_rows = self.padded_rows(starts, length);
        let fits_first_pass = |start: &NextToken| {
            let backlog = &self.backlogs[start.sequence];
            backlog.end() == start.position && Some(backlog.len()) < padded_rows
        };
        if !starts.iter().all(fits_first_pass) {
            self.catch_up()?;
        }
        let mut drafts = vec![Vec::new(); starts.len()];
        let last_state = |start: &NextToken| self.backlogs[start.sequence].last_state();
        let mut states: Vec<_> = starts.iter().flat_map(last_state).copied().collect();
        // One that shares the model's cache adds nothing to it.
        let stride = usize::from(!self.context.shares_cache());
        for step in 0..length {
            let next = (starts.iter().zip(&drafts)).map(|(start, draft)| NextToken {
                token: draft.last().copied().unwrap_or(start.token),
                position: start.position + stride * step,
                sequence: start.sequence,
            });
            self.start_pass(&Vec::from_iter(next), &states, padded_rows)?;
            let rows = self.context.logits()?;
            let Some(tokens) = rows
                .iter()
                .map(|row| choose(row))
                .collect::<Option<Vec<_>>>()
            else {
                break;
            };
            (drafts.iter_mut().zip(tokens)).for_each(|(draft, token)| draft.push(token));
            // SAFETY: that batch had an output for each of `starts`.
            unsafe { self.context.hidden_states(starts.len()) }?.clone_into(&mut states);
        }
        for start in starts {
            self.context.truncate(start.sequence, start.position)?;
        }
        Ok(drafts)
    }

    /// On a GPU, a new graph costs more than a few rows do. So a lone sequence's passes all have one size:
    /// that of a first one, with all of the last draft to catch up on.
    fn padded_rows(&self, starts: &[NextToken], length: usize) -> Option<usize> {
        let (rows, [start]) = (length + 2, starts) else {
            return None;
        };
        let has_cells = start.position + length + rows <= self.context.cells() / self.parts;
        let pays =
            self.context.all_on_gpu && !self.context.shares_cache() && rows <= MOST_PADDED_ROWS;
        (pays && has_cells).then_some(rows)
    }

    /// Starts a batch in which each of `next` follows its backlog, and is an output. Fillers bring it to `padded_rows`.
    fn start_pass(
        &mut self,
        next: &[NextToken],
        states: &[f32],
        padded_rows: Option<usize>,
    ) -> Result<(), Failure> {
        let (mut batch, mut each) = (Batch::default(), Vec::new());
        for (next, state) in next
            .iter()
            .zip(states.chunks_exact(self.context.hidden_width()))
        {
            for (token, position, state) in self.backlogs[next.sequence].entries() {
                batch.push(token, position, next.sequence, false);
                each.push(state);
            }
            // The fillers repeat it, and so need no other experts.
            for place in 0..padded_rows.map_or(1, |rows| rows - batch.len()) {
                batch.push(next.token, next.position + place, next.sequence, place == 0);
                each.push(state);
            }
        }
        self.context.decode_after(&batch, &each)?;
        for next in next.iter().filter(|_| padded_rows.is_some()) {
            let backlog = &mut self.backlogs[next.sequence];
            backlog.restart(backlog.end());
            self.context.truncate(next.sequence, next.position + 1)?;
        }
        Ok(())
    }
}
