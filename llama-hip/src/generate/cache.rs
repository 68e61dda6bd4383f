//! A context, and a record of the tokens that each of its sequences has evaluated.

use std::collections::BTreeMap;

use crate::model::{Lease, Sizes};
use crate::native::{Batch, Context, ContextParams, Failure};
use crate::{Cancel, Error, Model, Result, Token};

/// Copying a sequence moves its whole buffer, which takes about as long as evaluating this many tokens.
const WORTH_COPYING: usize = 32;

/// Evaluated tokens, and the model's memory of them.
pub(crate) struct Snapshot {
    pub(crate) tokens: Vec<Token>,
    pub(crate) state: Vec<u8>,
}

pub(crate) struct Cache {
    model: Model,
    params: ContextParams,
    sizes: Sizes,
    /// `None` after it failed to grow.
    context: Option<Context>,
    lease: Lease,
    sequences: Vec<Vec<Token>>,
    batch: Batch,
    /// The sequence and position of each filler in the batch.
    fillers: Vec<(usize, usize)>,
}

impl Cache {
    pub(super) fn new(model: &Model, params: ContextParams) -> Result<Self> {
        let sizes = Sizes::new(model.weights(), model.plan(), params);
        let lease = model.lease(params.sized(params.sequences, sizes.doubled(0)))?;
        let context = lease.new_context()?;
        if !context.is_causal() {
            return Err(Error::Unsupported {
                action: "generate text",
                fix: "use it for embeddings, or load a language model",
            });
        }
        Ok(Self {
            model: model.clone(),
            params,
            sizes,
            context: Some(context),
            lease,
            sequences: vec![Vec::new(); params.sequences],
            batch: Batch::default(),
            fillers: Vec::new(),
        })
    }

    /// The most tokens in one sequence.
    pub(super) fn limit(&self) -> usize {
        self.sizes.limit
    }

    pub(super) fn tokens(&self, sequence: usize) -> &[Token] {
        &self.sequences[sequence]
    }

    /// How much of the start of `prompt` a sequence holds. The last token never counts: it must be
    /// evaluated again to give logits.
    pub(super) fn overlap(&self, sequence: usize, prompt: &[Token]) -> usize {
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        self.sequences[sequence]
            .iter()
            .zip(reusable)
            .take_while(|(cached, new)| cached == new)
            .count()
    }

    /// Readies a sequence for `prompt`, keeping as much of it as the model can.
    pub(super) fn reuse(&mut self, sequence: usize, prompt: &[Token]) -> Result<()> {
        let native = &self.model.weights().native;
        let keeps_every_token = native.sliding_window() == 0 && !native.is_recurrent();
        let own = self.overlap(sequence, prompt);
        let best = (0..self.sequences.len())
            .map(|other| (self.overlap(other, prompt), other))
            .max();
        if let Some((_, donor)) =
            best.filter(|&(shared, _)| keeps_every_token && shared >= own + WORTH_COPYING)
        {
            self.clear(sequence);
            if self
                .context
                .as_mut()
                .is_some_and(|context| context.copy(donor, sequence).is_ok())
            {
                self.sequences[sequence] = self.sequences[donor].clone();
            }
        }
        self.rewind(sequence, self.overlap(sequence, prompt));
        self.reserve(prompt.len())
    }

    /// Keeps the first `length` tokens of a sequence, or none where the model cannot go back that far:
    /// a sliding window has forgotten old positions, and a recurrent state has no past at all.
    fn rewind(&mut self, sequence: usize, length: usize) {
        if length >= self.sequences[sequence].len() {
            return;
        }
        let window = self.model.weights().native.sliding_window();
        let rewound = self.context.as_mut().is_some_and(|context| {
            let remembers = window == 0
                || context
                    .oldest_position(sequence)
                    .is_some_and(|oldest| oldest <= length.saturating_sub(window));
            remembers && context.truncate(sequence, length).is_ok()
        });
        if rewound {
            self.sequences[sequence].truncate(length);
        } else {
            self.clear(sequence);
        }
    }

    pub(crate) fn clear(&mut self, sequence: usize) {
        self.sequences[sequence].clear();
        if let Some(context) = &mut self.context {
            // If even this fails, the next batch is refused for its positions.
            let _ = context.truncate(sequence, 0);
        }
    }

    /// The size of each sequence now.
    fn cells(&self) -> usize {
        (self.context.as_ref()).map_or(0, |context| context.cells() / self.sequences.len())
    }

    /// Gives each sequence room for `tokens`, in a context that computes as a fresh one would for
    /// them. If there is no memory for that, the present one stays.
    pub(super) fn reserve(&mut self, tokens: usize) -> Result<()> {
        self.model.plan().check_files()?;
        let (sizes, count) = (self.sizes, self.sequences.len());
        let doubled = sizes.doubled(tokens);
        let keeps_factors = sizes.factors(doubled) == sizes.factors(self.cells());
        if self.context.is_some() && self.cells() >= tokens && keeps_factors {
            return Ok(());
        }

        let sequences = (0..count).filter(|&sequence| !self.sequences[sequence].is_empty());
        let context = self.context.as_mut().filter(|_| keeps_factors);
        let state_bytes = context.map_or(0, |context| {
            (sequences.filter_map(|sequence| context.saved_size(sequence).ok())).sum()
        });
        let mut change = |each| {
            self.lease
                .change(self.params.sized(count, each), state_bytes)
        };
        let can_carry = change(doubled).or_else(|_| change(sizes.least(tokens)))? && keeps_factors;

        let carried = (0..count).filter(|_| can_carry);
        let snapshots: Vec<_> = carried.map(|sequence| self.save(sequence)).collect();
        // The old one goes first: both may not fit.
        self.context = None;
        self.sequences.iter_mut().for_each(Vec::clear);
        self.context = Some(self.lease.new_context()?);
        for (sequence, snapshot) in snapshots.into_iter().enumerate() {
            if let Some(snapshot) = snapshot {
                self.take_over(sequence, snapshot);
            }
        }
        Ok(())
    }

    /// The most tokens in one batch.
    pub(super) fn batch_limit(&self) -> usize {
        self.context.as_ref().map_or(0, Context::batch_limit)
    }

    /// Adds up to `count` of the new tokens in `whole` to the next batch. Says whether that reached
    /// the end, in which case the batch gives logits for it.
    pub(super) fn queue(&mut self, sequence: usize, whole: &[Token], count: usize) -> bool {
        let start = self.sequences[sequence].len();
        let end = whole.len().min(start + count);
        for (position, &token) in whole.iter().enumerate().take(end).skip(start) {
            self.batch
                .push(token, position, sequence, position + 1 == whole.len());
            self.sequences[sequence].push(token);
        }
        start < end && end == whole.len()
    }

    /// Whether going back to `length` would lose all that a sequence has evaluated.
    fn is_irreversible(&self, length: usize) -> bool {
        length > 0 && self.model.weights().native.is_recurrent()
    }

    /// Adds a token to an idle sequence, for the next batch alone, unless it could not be taken back.
    pub(super) fn queue_filler(&mut self, sequence: usize) {
        if self.is_irreversible(self.sequences[sequence].len()) {
            return;
        }
        self.rewind(sequence, self.limit() - 1);
        let position = self.sequences[sequence].len();
        self.batch.push(0, position, sequence, false);
        self.sequences[sequence].push(0);
        self.fillers.push((sequence, position));
    }

    /// Starts the queued batch. If that fails, its sequences are emptied; if it is cancelled, they
    /// keep what came before it.
    pub(super) fn submit(&mut self, cancel: Option<&Cancel>) -> Result<(), Failure> {
        // A recurrent state is changed in place, so a batch that continues one runs to its end.
        let cancel = cancel
            .filter(|_| !(self.starts().into_iter()).any(|(_, start)| self.is_irreversible(start)));
        let decoded = match &mut self.context {
            Some(context) => context.decode(&self.batch, cancel),
            None => Err(no_context()),
        };
        if let Err(failure) = &decoded {
            for (sequence, start) in self.starts() {
                self.rewind(sequence, if failure.is_cancelled { start } else { 0 });
            }
        }
        while let Some((sequence, position)) = self.fillers.pop() {
            self.rewind(sequence, position);
        }
        self.batch.clear();
        decoded
    }

    /// Each sequence in the batch, and its length without it.
    fn starts(&self) -> BTreeMap<usize, usize> {
        let mut starts = BTreeMap::new();
        for sequence in self.batch.sequences() {
            *starts
                .entry(sequence)
                .or_insert(self.sequences[sequence].len()) -= 1;
        }
        starts
    }

    /// Waits for the batch, and gives the logits in the order that their sequences were queued.
    pub(super) fn logits(&mut self) -> Result<Vec<&mut [f32]>, Failure> {
        self.context
            .as_mut()
            .map_or(Ok(Vec::new()), Context::logits)
    }

    /// Evaluates what is new in `tokens`, which are not empty, and gives the logits after them.
    pub(crate) fn evaluate(&mut self, sequence: usize, tokens: &[Token]) -> Result<&[f32]> {
        self.reuse(sequence, tokens)?;
        let mut done = false;
        while !done {
            done = self.queue(sequence, tokens, self.batch_limit());
            self.submit(None).map_err(Error::inference)?;
        }
        Ok(self
            .logits()
            .map_err(Error::inference)?
            .pop()
            .unwrap_or_default())
    }

    /// `None` for a sequence that is empty or cannot be saved.
    pub(crate) fn save(&mut self, sequence: usize) -> Option<Snapshot> {
        let tokens = Some(self.sequences[sequence].clone()).filter(|tokens| !tokens.is_empty())?;
        let state = self
            .context
            .as_mut()?
            .save(sequence)
            .map_err(Error::inference);
        let mut state = state.inspect_err(report_loss).ok()?;
        let factors = self.sizes.factors(self.cells());
        state.reserve_exact(factors.len());
        state.extend(factors);
        Some(Snapshot { tokens, state })
    }

    /// Takes over a snapshot if it can; otherwise the sequence is left empty.
    pub(crate) fn restore(&mut self, sequence: usize, snapshot: Snapshot) {
        self.clear(sequence);
        let length = snapshot.tokens.len();
        if length <= self.limit() && self.reserve(length).inspect_err(report_loss).is_ok() {
            self.take_over(sequence, snapshot);
        }
    }

    /// Gives an empty sequence a snapshot that it has room for, if that has its rope factors.
    fn take_over(&mut self, sequence: usize, snapshot: Snapshot) {
        let state = snapshot
            .state
            .strip_suffix(self.sizes.factors(self.cells()));
        let Some((context, state)) = self.context.as_mut().zip(state) else {
            return;
        };
        let restored = context.restore(sequence, state).map_err(Error::inference);
        match restored.inspect_err(report_loss) {
            Ok(()) => self.sequences[sequence] = snapshot.tokens,
            Err(_) => self.clear(sequence),
        }
    }
}

fn no_context() -> Failure {
    Failure::new("there is no context")
}

/// A lost state costs time and no answer, so the request goes on.
fn report_loss(error: &Error) {
    tracing::warn!(target: "llama_hip", "tokens must be evaluated again: {}", error.message());
}
