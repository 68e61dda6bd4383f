//! A context, and a record of the tokens that each of its sequences has evaluated.

use crate::native::{Batch, Context, ContextParams, Failure};
use crate::{Cancel, Error, Model, Result, Token};

/// What a context that grows has at first.
const FIRST_CELLS: usize = 4096;
/// Copying a sequence moves its whole buffer, which takes about as long as evaluating this many tokens.
const WORTH_COPYING: usize = 32;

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
        let grows = params.sequences == 1 && !model.loaded().context_is_fixed;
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

    pub(crate) fn tokens(&self, sequence: usize) -> &[Token] {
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
        let native = &self.model.loaded().native;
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
        let window = self.model.loaded().native.sliding_window();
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

    /// Makes room for a sequence of `tokens`, by moving to a larger context if need be.
    pub(super) fn reserve(&mut self, tokens: usize) -> Result<()> {
        if self
            .context
            .as_ref()
            .is_some_and(|context| context.cells() >= tokens)
        {
            return Ok(());
        }
        // Only a lone sequence's context is ever too small. The old one goes first: both may not fit.
        let saved = self
            .context
            .take()
            .and_then(|mut context| context.save(0).ok());
        let evaluated = std::mem::take(&mut self.sequences[0]);
        let cells = tokens
            .next_power_of_two()
            .max(FIRST_CELLS)
            .min(self.params.cells);
        let context = self.context.insert(self.model.new_context(ContextParams {
            cells,
            ..self.params
        })?);
        if saved.is_some_and(|state| context.restore(0, &state).is_ok()) {
            self.sequences[0] = evaluated;
        } else {
            self.clear(0);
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
            None => Err(Failure("there is no context".into())),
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

    /// The model's memory of [`Self::tokens`].
    pub(crate) fn save(&mut self, sequence: usize) -> Option<Vec<u8>> {
        self.context.as_mut()?.save(sequence).ok()
    }

    /// Takes over a saved state if it can; otherwise the sequence is left empty.
    pub(crate) fn restore(&mut self, sequence: usize, tokens: Vec<Token>, state: &[u8]) {
        self.clear(sequence);
        let has_room = tokens.len() <= self.limit() && self.reserve(tokens.len()).is_ok();
        if has_room
            && self
                .context
                .as_mut()
                .is_some_and(|context| context.restore(sequence, state).is_ok())
        {
            self.sequences[sequence] = tokens;
        } else {
            self.clear(sequence);
        }
    }
}
