//! A context, and a record of the tokens that each of its sequences has evaluated.

use crate::native::{Batch, Context, ContextParams, Failure};
use crate::{Cancel, Error, Model, Result, Token};

/// What a context that grows has at first.
const FIRST_CELLS: usize = 4096;
/// Copying a sequence moves its whole buffer, which takes about as long as evaluating this many tokens.
const WORTH_COPYING: usize = 32;

/// Evaluated tokens, and the model's memory of them.
pub(crate) struct Snapshot {
    pub(crate) tokens: Vec<Token>,
    pub(crate) state: Vec<u8>,
}

pub(crate) struct Cache {
    model: Model,
    /// With the size that the context may grow to.
    params: ContextParams,
    /// `None` after it failed to grow.
    context: Option<Context>,
    sequences: Vec<Vec<Token>>,
    batch: Batch,
    /// The sequence and position of each filler in the batch.
    fillers: Vec<(usize, usize)>,
}

impl Cache {
    pub(super) fn new(model: &Model, params: ContextParams) -> Result<Self> {
        let grows = params.sequences == 1 && !model.plan().is_fixed;
        let cells = if grows {
            params.cells.min(FIRST_CELLS)
        } else {
            params.cells
        };
        let context = model.new_context(ContextParams { cells, ..params })?;
        if !context.is_causal() {
            return Err(Error::Unsupported {
                action: "generate text",
                fix: "use it for embeddings, or load a language model",
            });
        }
        Ok(Self {
            model: model.clone(),
            params,
            context: Some(context),
            sequences: vec![Vec::new(); params.sequences],
            batch: Batch::default(),
            fillers: Vec::new(),
        })
    }

    /// The most tokens in one sequence.
    pub(super) fn limit(&self) -> usize {
        self.params.cells / self.params.sequences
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

    /// Gives each sequence room for `tokens`, by moving to a larger context if need be.
    pub(super) fn reserve(&mut self, tokens: usize) -> Result<()> {
        let count = self.sequences.len();
        if (self.context.as_ref()).is_some_and(|context| context.cells() / count >= tokens) {
            return Ok(());
        }
        let snapshots: Vec<_> = (0..count).map(|sequence| self.save(sequence)).collect();
        // The old one goes first: both may not fit.
        self.context = None;
        self.sequences.iter_mut().for_each(Vec::clear);
        let each = tokens
            .next_power_of_two()
            .max(FIRST_CELLS)
            .min(self.limit());
        self.context = Some(self.model.new_context(ContextParams {
            cells: each * count,
            ..self.params
        })?);
        for (sequence, snapshot) in snapshots.into_iter().enumerate() {
            if let Some(snapshot) = snapshot {
                self.restore(sequence, snapshot);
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

    /// Adds a token to an idle sequence, for the next batch alone.
    pub(super) fn queue_filler(&mut self, sequence: usize) {
        self.rewind(sequence, self.limit() - 1);
        let position = self.sequences[sequence].len();
        self.batch.push(0, position, sequence, false);
        self.sequences[sequence].push(0);
        self.fillers.push((sequence, position));
    }

    /// Starts the queued batch. If that fails, its sequences are emptied.
    pub(super) fn submit(&mut self, cancel: Option<&Cancel>) -> Result<(), Failure> {
        let decoded = match &mut self.context {
            Some(context) => context.decode(&self.batch, cancel),
            None => Err(no_context()),
        };
        if decoded.is_err() {
            let mut spoilt: Vec<_> = self.batch.sequences().collect();
            spoilt.dedup();
            spoilt.into_iter().for_each(|sequence| self.clear(sequence));
        }
        while let Some((sequence, position)) = self.fillers.pop() {
            self.rewind(sequence, position);
        }
        self.batch.clear();
        decoded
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
        let state = state.inspect_err(report_loss).ok()?;
        Some(Snapshot { tokens, state })
    }

    /// Takes over a snapshot if it can; otherwise the sequence is left empty.
    pub(crate) fn restore(&mut self, sequence: usize, snapshot: Snapshot) {
        self.clear(sequence);
        if snapshot.tokens.len() > self.limit() {
            return;
        }
        let restored = self.reserve(snapshot.tokens.len()).and_then(|()| {
            let context = self.context.as_mut().ok_or_else(no_context);
            let restored = context.and_then(|context| context.restore(sequence, &snapshot.state));
            restored.map_err(Error::inference)
        });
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
