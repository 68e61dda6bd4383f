//! Turning tokens into vectors, in batches of a bounded size.

use crate::model::Lease;
use crate::native::{Batch, Context, ContextParams, Purpose};
use crate::{Cancel, Error, Model, Pooling, Result, Token};

/// Texts in one batch attend to each other's masked places, so a much larger batch is slower.
pub(super) const BATCH_TOKENS: usize = 512;
const BATCH_TEXTS: usize = 64;
/// For when memory is short. The last has room for a token of each text.
const SMALLER_BATCHES: [usize; 3] = [256, 128, BATCH_TEXTS];

/// A context for one group of texts. The model keeps it for the next call.
pub(super) struct Embedder<'a> {
    model: &'a Model,
    cancel: &'a Cancel,
    sequences: usize,
    batch: Batch,
    context: Context,
    lease: Lease,
}

impl<'a> Embedder<'a> {
    pub(super) fn new(
        model: &'a Model,
        texts: &[&[Token]],
        pooling: Option<Pooling>,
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
            purpose: Purpose::Embed { pooling, batch },
            cells: longest.max(batch),
            sequences,
            ..model.plan().context
        };
        let with = |(context, lease)| Self {
            model,
            cancel,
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

    pub(super) fn embed(mut self, texts: &[&[Token]]) -> Result<Vec<Vec<f32>>> {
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
            for sequence in 0..count {
                let vector = self.context.embedding(sequence).map_err(Error::inference)?;
                vectors.push(normalised(vector));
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
            Some(Pooling::First) => 1,
            _ => tokens.len().div_ceil(room),
        };
        let mut sum = Vec::new();
        for (index, piece) in tokens.chunks(room).take(pieces).enumerate() {
            self.queue(piece, index * room, 0);
            self.decode()?;
            let vector = self.context.embedding(0).map_err(Error::inference)?;
            if pooling != Some(Pooling::Mean) {
                sum.clear();
            }
            sum.resize(vector.len(), 0.0);
            for (sum, value) in sum.iter_mut().zip(vector) {
                *sum += value * piece.len() as f32;
            }
        }
        self.context.truncate(0, 0).map_err(Error::inference)?;
        Ok(normalised(&sum))
    }

    fn queue(&mut self, tokens: &[Token], start: usize, sequence: usize) {
        for (position, &token) in (start..).zip(tokens) {
            self.batch.push(token, position, sequence, true);
        }
    }

    fn decode(&mut self) -> Result<()> {
        self.model.plan().check_files()?;
        let decoded = self.context.decode(&self.batch, Some(self.cancel));
        self.batch.clear();
        if self.cancel.is_cancelled() || decoded.as_ref().is_err_and(|failure| failure.is_cancelled)
        {
            return Err(Error::Cancelled);
        }
        decoded.map_err(Error::inference)
    }
}

fn normalised(vector: &[f32]) -> Vec<f32> {
    let length = vector
        .iter()
        .map(|&x| f64::from(x).powi(2))
        .sum::<f64>()
        .sqrt()
        .max(f64::MIN_POSITIVE);
    vector
        .iter()
        .map(|&x| (f64::from(x) / length) as f32)
        .collect()
}
