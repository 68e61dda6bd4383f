//! Texts to embed or to rerank, which can be cut into slices and joined with other requests'.

use std::sync::Arc;

use llama_hip::{Cancel, EmbedOptions, Error, Model, RerankOptions, Result};

use crate::embed::KindName;
use crate::flags::Builder;
use crate::serve::task::{Measured, Passage};

/// Only texts that agree in this share a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Embed {
        truncates: bool,
        /// The passages are tokens, and not texts.
        is_tokenized: bool,
        kind: Option<KindName>,
        dimensions: Option<usize>,
    },
    Rerank {
        truncates: bool,
    },
}

enum Options {
    Embed(EmbedOptions),
    Rerank(RerankOptions),
}

pub struct Texts {
    pub manner: Manner,
    /// Empty for an embedding.
    query: Arc<str>,
    texts: Vec<Passage>,
    /// The first one's place in its request.
    first_index: usize,
}

impl Manner {
    fn options(self, cancel: &Cancel) -> Options {
        match self {
            Self::Embed {
                truncates,
                kind,
                dimensions,
                ..
            } => Options::Embed(
                EmbedOptions::new()
                    .cancel(cancel)
                    .truncate(truncates)
                    .with(kind.map(Into::into), EmbedOptions::kind)
                    .with(dimensions, EmbedOptions::dimensions),
            ),
            Self::Rerank { truncates } => {
                Options::Rerank(RerankOptions::new().cancel(cancel).truncate(truncates))
            }
        }
    }
}

impl Texts {
    pub fn new(manner: Manner, query: String, texts: Vec<Passage>) -> Self {
        Self {
            manner,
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
            manner: self.manner,
            query: Arc::clone(&self.query),
            texts: self.texts.drain(..count).collect(),
            first_index,
        }
    }

    /// Refuses now what would fail only after the slices before it. A lone text has none.
    pub fn check(&self, model: &Model, cancel: &Cancel) -> Result<()> {
        let (Manner::Embed { truncates, .. } | Manner::Rerank { truncates }) = self.manner;
        let may_fail_late = !truncates && self.len() > 1;
        let texts = self.texts.iter().filter(|_| may_fail_late);
        let texts = texts.filter_map(Passage::text);
        match self.manner.options(cancel) {
            Options::Embed(options) => model.check_embed(texts, &options),
            Options::Rerank(options) => model.check_rerank(&self.query, texts, &options),
        }
    }

    /// An error names a text by its place in the whole request.
    pub fn measure_alone(&self, model: &Model, cancel: &Cancel) -> Result<Measured> {
        let mut measured = measure(model, &[self], cancel);
        if let Err(Error::TooLong {
            index: Some(index), ..
        }) = &mut measured
        {
            *index += self.first_index;
        }
        Ok(measured?.remove(0))
    }
}

/// Gives a result for each of `all`, which have one manner.
pub fn measure(model: &Model, all: &[&Texts], cancel: &Cancel) -> Result<Vec<Measured>> {
    let passages = (all.iter()).flat_map(|it| it.texts.iter().map(|text| (&it.query, text)));
    let pairs = (passages.clone()).filter_map(|(query, passage)| Some((query, passage.text()?)));
    let mut joined = Measured::default();
    let mut token_counts = match all[0].manner.options(cancel) {
        Options::Embed(options) => {
            let embeddings = if let Manner::Embed {
                is_tokenized: true, ..
            } = all[0].manner
            {
                model.embed_tokens(passages.filter_map(|(_, it)| it.tokens()), &options)?
            } else {
                model.embed_with(pairs.map(|(_, text)| text), &options)?
            };
            joined.vectors = embeddings.vectors;
            embeddings.token_counts
        }
        Options::Rerank(options) => {
            let ranking = model.rerank_pairs(pairs, &options)?;
            (joined.scores, joined.relevance) = (ranking.scores, ranking.relevance);
            ranking.token_counts
        }
    };
    let own = |texts: &&Texts| Measured {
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
