//! Texts to embed or to rerank, which can be cut into slices and joined with other requests'.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use crate::worker::wire::encode;
use crate::worker::{Passage, PoolingOutput};
use crate::{Cancel, EmbedOptions, Error, Model, RerankOptions, Result};

#[derive(Serialize)]
pub enum Operation {
    Embed {
        options: EmbedOptions,
        /// The passages are tokens, and not texts.
        is_tokenized: bool,
    },
    Rerank(RerankOptions),
}

pub struct Texts {
    operation: Arc<Operation>,
    /// The operation, serialised. Only texts that agree in it share a batch.
    pub batch_key: Bytes,
    /// Empty for an embedding.
    query: Arc<str>,
    texts: Vec<Passage>,
    /// The first one's place in its request.
    first_index: usize,
}

impl Texts {
    pub fn new(operation: Operation, query: String, texts: Vec<Passage>) -> Self {
        Self {
            batch_key: encode(&operation),
            operation: operation.into(),
            query: query.into(),
            texts,
            first_index: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    /// A measure of the work, which takes no tokenizing.
    pub fn bytes(&self) -> usize {
        self.texts.iter().map(|text| self.bytes_of(text)).sum()
    }

    fn bytes_of(&self, passage: &Passage) -> usize {
        let own = match passage {
            Passage::Text(text) => text.len(),
            Passage::Tokens(tokens) => size_of_val(&tokens[..]),
        };
        self.query.len() + own + 1
    }

    /// Takes texts until they have `bytes`, or are `count`.
    pub fn split_front(&mut self, bytes: usize, count: usize) -> Self {
        let mut taken = 0;
        let front = self.texts.iter().take(count).take_while(|text| {
            let has_room = taken < bytes;
            taken += self.bytes_of(text);
            has_room
        });
        let (count, first_index) = (front.count(), self.first_index);
        self.first_index += count;
        Self {
            operation: Arc::clone(&self.operation),
            batch_key: self.batch_key.clone(),
            query: Arc::clone(&self.query),
            texts: self.texts.drain(..count).collect(),
            first_index,
        }
    }

    /// Refuses now what would fail only after the slices before it. A lone text has none.
    pub fn check(&self, model: &Model, cancel: &Cancel) -> Result<()> {
        let texts = |truncates: bool| {
            let may_fail_late = !truncates && self.len() > 1;
            (self.texts.iter().filter(move |_| may_fail_late)).filter_map(Passage::text)
        };
        match &*self.operation {
            Operation::Embed { options, .. } => model.check_embed(
                texts(options.truncate == Some(true)),
                &options.clone().cancel(cancel),
            ),
            Operation::Rerank(options) => model.check_rerank(
                &self.query,
                texts(options.truncate),
                &options.clone().cancel(cancel),
            ),
        }
    }

    /// An error names a text by its place in the whole request.
    pub fn pool_alone(&self, model: &Model, cancel: &Cancel) -> Result<PoolingOutput> {
        let mut output = pool(model, &[self], cancel);
        if let Err(Error::TooLong {
            index: Some(index), ..
        }) = &mut output
        {
            *index += self.first_index;
        }
        Ok(output?.remove(0))
    }
}

/// Gives a result for each of `all`, which have one operation.
pub fn pool(model: &Model, all: &[&Texts], cancel: &Cancel) -> Result<Vec<PoolingOutput>> {
    let passages = (all.iter()).flat_map(|it| it.texts.iter().map(|text| (&it.query, text)));
    let pairs = (passages.clone()).filter_map(|(query, passage)| Some((query, passage.text()?)));
    let mut joined = PoolingOutput::default();
    let mut token_counts = match &*all[0].operation {
        Operation::Embed {
            options,
            is_tokenized,
        } => {
            let options = options.clone().cancel(cancel);
            let embeddings = if *is_tokenized {
                model.embed_tokens(passages.filter_map(|(_, it)| it.tokens()), &options)?
            } else {
                model.embed_with(pairs.map(|(_, text)| text), &options)?
            };
            joined.vectors = embeddings.vectors;
            embeddings.token_counts
        }
        Operation::Rerank(options) => {
            let ranking = model.rerank_pairs(pairs, &options.clone().cancel(cancel))?;
            (joined.scores, joined.relevance) = (ranking.scores, ranking.relevance);
            ranking.token_counts
        }
    };
    let own = |texts: &&Texts| PoolingOutput {
        tokens: take_front(&mut token_counts, texts.len()).iter().sum(),
        vectors: take_front(&mut joined.vectors, texts.len()),
        scores: take_front(&mut joined.scores, texts.len()),
        relevance: take_front(&mut joined.relevance, texts.len()),
    };
    Ok(all.iter().map(own).collect())
}

fn take_front<T>(items: &mut Vec<T>, count: usize) -> Vec<T> {
    items.drain(..count.min(items.len())).collect()
}
