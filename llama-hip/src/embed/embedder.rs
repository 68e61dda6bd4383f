//! Turning tokens into vectors, in batches of a bounded size.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use crate::model::LocalModel;
use crate::native::{Batch, Context, ContextParams, Interrupt, Pooled, Purpose};
use crate::plan::Lease;
use crate::{Cancel, Error, Pooling, Result, Token, Usage};

/// Texts in one batch attend to each other's masked places, so a much larger batch is slower.
const BATCH_TOKENS: usize = 512;
const BATCH_TEXTS: usize = 64;
/// For when memory is short. The last has room for a token of each text.
const SMALLER_BATCHES: [usize; 3] = [256, 128, BATCH_TEXTS];

/// How a text's tokens become one vector.
#[derive(Clone, Copy)]
pub(super) enum Reduction {
    /// llama.cpp pools them all.
    Whole(Pooled),
    /// The mean of those after a prompt of this length.
    MeanAfter(usize),
    /// The first of those.
    FirstAfter(usize),
}

impl Reduction {
    fn pooled(self) -> Pooled {
        match self {
            Self::Whole(pooled) => pooled,
            Self::MeanAfter(_) | Self::FirstAfter(_) => Pooled::PerToken,
        }
    }

    /// The tokens of a text of that length that we pool ourselves: at least its last.
    fn span(self, length: usize) -> Option<Range<usize>> {
        let start = |prompt: usize| prompt.min(length.saturating_sub(1));
        match self {
            Self::Whole(_) => None,
            Self::MeanAfter(prompt) => Some(start(prompt)..length),
            Self::FirstAfter(prompt) => Some(start(prompt)..start(prompt) + 1),
        }
    }
}

/// What the model gives for each text.
pub(super) fn run(
    model: &LocalModel,
    texts: &[Vec<Token>],
    reduction: Reduction,
    cancel: &Cancel,
) -> Result<Vec<Vec<f32>>> {
    // Long texts have a context of their own: it would slow the short ones, and LongRoPE would
    // change their vectors.
    let short_context = model.weights().short_context.unwrap_or(usize::MAX);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut vectors = vec![Vec::new(); texts.len()];
    for (tokens, vector) in texts.iter().zip(&mut vectors) {
        let kind = (tokens.len() > BATCH_TOKENS, tokens.len() > short_context);
        groups.entry(kind).or_default().push((&tokens[..], vector));
    }
    for group in groups.into_values() {
        let (texts, places): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let found = Embedder::new(model, &texts, reduction, cancel)?.embed(&texts)?;
        for (place, vector) in places.into_iter().zip(found) {
            *place = vector;
        }
    }
    Ok(vectors)
}

pub(super) fn usage(texts: &[Vec<Token>], started: Instant) -> Usage {
    Usage {
        prompt_tokens: texts.iter().map(Vec::len).sum(),
        prompt_time: started.elapsed(),
        ..Usage::default()
    }
}

/// A context for one group of texts. The model keeps it for the next call.
struct Embedder<'a> {
    model: &'a LocalModel,
    cancel: &'a Cancel,
    reduction: Reduction,
    sequences: usize,
    batch: Batch,
    context: Context,
    lease: Lease,
}

impl<'a> Embedder<'a> {
    fn new(
        model: &'a LocalModel,
        texts: &[&[Token]],
        reduction: Reduction,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let longest = texts.iter().map(|tokens| tokens.len()).max().unwrap_or(0);
        // These split a batch between sequences in a way that pooling cannot follow.
        let sequences = if model.weights().native.is_recurrent() || longest > BATCH_TOKENS {
            1
        } else {
            BATCH_TEXTS
        };
        let params = |batch: usize| ContextParams {
            purpose: Purpose::Embed {
                pooling: reduction.pooled(),
                batch,
            },
            cells: longest.max(batch),
            sequences,
            ..model.plan().context
        };
        let with = |(context, lease)| Self {
            model,
            cancel,
            reduction,
            sequences,
            batch: Batch::default(),
            context,
            lease,
        };
        let idle = model.plan().swap_idle(None);
        if let Some(idle) = idle.filter(|(_, lease)| lease.params() == params(BATCH_TOKENS)) {
            return Ok(with(idle));
        }
        let start = |batch| {
            let lease = model.lease(params(batch))?;
            Ok(with((lease.new_context()?, lease)))
        };
        let batch = ([BATCH_TOKENS].into_iter().chain(SMALLER_BATCHES))
            .find(|&batch| model.plan().has_room(params(batch)))
            .unwrap_or(BATCH_TEXTS);
        let embedder: Result<Self> = start(batch);
        // An encoder must see each text in one batch.
        if longest > batch
            && embedder
                .as_ref()
                .is_ok_and(|made| !made.context.is_causal())
        {
            drop(embedder);
            return start(longest);
        }
        embedder
    }

    fn embed(mut self, texts: &[&[Token]]) -> Result<Vec<Vec<f32>>> {
        let (mut vectors, room) = (Vec::with_capacity(texts.len()), self.context.batch_limit());
        while let Some(&next) = texts.get(vectors.len()) {
            if next.len() > room {
                vectors.push(self.embed_in_pieces(next)?);
                continue;
            }
            let mut count = 0;
            for tokens in texts[vectors.len()..].iter().take(self.sequences) {
                if self.batch.len() + tokens.len() > room {
                    break;
                }
                self.queue(tokens, 0, count);
                count += 1;
            }
            self.decode()?;
            let mut row = 0;
            for (sequence, tokens) in texts[vectors.len()..][..count].iter().enumerate() {
                let mut vector = Vec::new();
                match self.reduction.span(tokens.len()) {
                    Some(span) => {
                        self.add_rows(row + span.start..row + span.end, span.len(), &mut vector)?
                    }
                    None => {
                        vector.extend(self.context.embedding(sequence).map_err(Error::inference)?)
                    }
                }
                vectors.push(vector);
                row += tokens.len();
                self.context
                    .truncate(sequence, 0)
                    .map_err(Error::inference)?;
            }
        }
        // One for long texts is too large to keep, and costs little beside them.
        if self.lease.params().cells == BATCH_TOKENS && room == BATCH_TOKENS {
            (self.model.plan()).swap_idle(Some((self.context, self.lease)));
        }
        Ok(vectors)
    }

    /// A causal model remembers the earlier pieces, but llama.cpp pools each on its own.
    fn embed_in_pieces(&mut self, tokens: &[Token]) -> Result<Vec<f32>> {
        let (room, pooling) = (self.context.batch_limit(), self.context.pooling());
        let pieces = match pooling {
            Some(Pooled::By(Pooling::First)) => 1,
            _ => tokens.len().div_ceil(room),
        };
        let mut sum = Vec::new();
        for (index, piece) in tokens.chunks(room).take(pieces).enumerate() {
            self.queue(piece, index * room, 0);
            self.decode()?;
            if let Some(span) = self.reduction.span(tokens.len()) {
                let row = |position: usize| position.saturating_sub(index * room).min(piece.len());
                self.add_rows(row(span.start)..row(span.end), span.len(), &mut sum)?;
                continue;
            }
            let vector = self.context.embedding(0).map_err(Error::inference)?;
            if pooling != Some(Pooled::By(Pooling::Mean)) {
                vector.clone_into(&mut sum);
                continue;
            }
            sum.resize(vector.len(), 0.0);
            for (sum, value) in sum.iter_mut().zip(vector) {
                *sum += value * piece.len() as f32 / tokens.len() as f32;
            }
        }
        self.context.truncate(0, 0).map_err(Error::inference)?;
        Ok(sum)
    }

    /// Adds the vectors of these tokens in the last batch to a mean over `count`.
    fn add_rows(&mut self, rows: Range<usize>, count: usize, mean: &mut Vec<f32>) -> Result<()> {
        for row in rows {
            let vector = self
                .context
                .token_embedding(row)
                .map_err(Error::inference)?;
            mean.resize(vector.len(), 0.0);
            (mean.iter_mut().zip(vector)).for_each(|(sum, value)| *sum += value / count as f32);
        }
        Ok(())
    }

    fn queue(&mut self, tokens: &[Token], start: usize, sequence: usize) {
        for (position, &token) in (start..).zip(tokens) {
            self.batch.push(token, position, sequence, true);
        }
    }

    fn decode(&mut self) -> Result<()> {
        self.model.plan().check_files()?;
        let decoded = self.context.decode(
            &self.batch,
            Interrupt {
                cancel: Some(self.cancel),
                part: None,
            },
        );
        self.batch.clear();
        if self.cancel.is_cancelled() || decoded.as_ref().is_err_and(|failure| failure.is_cancelled)
        {
            return Err(Error::Cancelled);
        }
        decoded.map_err(Error::inference)
    }
}
