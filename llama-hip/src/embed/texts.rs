//! Embedding texts, as users ask for it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::embedder::{BATCH_TOKENS, Embedder};
use crate::{Cancel, Error, Model, Pooling, Result, Token, Usage};

/// llama.cpp's number for the pooling that gives a reranker's score. 0 is none.
const RANK_POOLING: u32 = 4;

/// How to embed texts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EmbedOptions {
    truncate: bool,
    pooling: Option<Pooling>,
    cancel: Cancel,
}

impl EmbedOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Embeds the start of a text that is longer than the model's window. By default that is an error.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.truncate = truncate;
        self
    }

    /// The default is the model's own pooling, or the mean if it names none.
    pub fn pooling(mut self, pooling: Pooling) -> Self {
        self.pooling = Some(pooling);
        self
    }

    /// Ends with [`Error::Cancelled`] when `cancel` is raised.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }
}

/// The result of [`Model::embed`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Embeddings {
    /// One vector of length 1 for each text, so a dot product is a cosine.
    pub vectors: Vec<Vec<f32>>,
    /// How many tokens each text has.
    pub token_counts: Vec<usize>,
    /// Token counts and timings.
    pub usage: Usage,
}

impl Model {
    /// Embeds any number of texts, many to a batch.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::encoder().file())?;
    /// let vectors = model.embed(["a cat", "a kitten"])?.vectors;
    /// let similarity: f32 = vectors[0].iter().zip(&vectors[1]).map(|(a, b)| a * b).sum();
    /// # assert!(similarity.abs() <= 1.001);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn embed(&self, texts: impl IntoIterator<Item: AsRef<str>>) -> Result<Embeddings> {
        self.embed_with(texts, &EmbedOptions::new())
    }

    /// Embeds texts, with settings.
    pub fn embed_with(
        &self,
        texts: impl IntoIterator<Item: AsRef<str>>,
        options: &EmbedOptions,
    ) -> Result<Embeddings> {
        let started = Instant::now();
        let texts: Vec<_> = texts
            .into_iter()
            .enumerate()
            .map(|(index, text)| self.frame(index, text.as_ref(), options.truncate))
            .collect::<Result<_>>()?;
        let pooling = self.pooling(options)?;

        // Long texts have a context of their own: it would slow the short ones, and LongRoPE would
        // change their vectors.
        let short_context = self.weights().short_context.unwrap_or(usize::MAX);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut vectors = vec![Vec::new(); texts.len()];
        for (tokens, vector) in texts.iter().zip(&mut vectors) {
            let kind = (tokens.len() > BATCH_TOKENS, tokens.len() > short_context);
            groups.entry(kind).or_default().push((&tokens[..], vector));
        }
        for group in groups.into_values() {
            let (texts, places): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            let found = Embedder::new(self, &texts, pooling, &options.cancel)?.embed(&texts)?;
            for (place, vector) in places.into_iter().zip(found) {
                *place = vector;
            }
        }
        let token_counts: Vec<_> = texts.iter().map(Vec::len).collect();
        let usage = Usage {
            prompt_tokens: token_counts.iter().sum(),
            prompt_time: started.elapsed(),
            ..Usage::default()
        };
        Ok(Embeddings {
            vectors,
            token_counts,
            usage,
        })
    }

    /// `None` is the model's own.
    fn pooling(&self, options: &EmbedOptions) -> Result<Option<Pooling>> {
        let info = self.info();
        let own = info
            .hyperparameter("pooling_type")
            .filter(|&kind| kind != 0);
        // A BERT reranker names no pooling, and is known by its head.
        let labels = format!("{}.classifier.output_labels", info.architecture());
        let has_classifier = info.has_classifier() || info.get(&labels).is_some();
        if own.map_or(has_classifier, |kind| kind == RANK_POOLING) {
            return Err(Error::Unsupported {
                action: "embed text: it is a reranker, or another classifier",
                fix: "load an embedding model; this one is for reranking",
            });
        }
        Ok(options.pooling.or(own.is_none().then_some(Pooling::Mean)))
    }

    /// The tokens of `text`, between those that the model expects around it.
    fn frame(&self, index: usize, text: &str, truncate: bool) -> Result<Vec<Token>> {
        // An encoder has no position past the length it was trained on.
        let limit = self.context_size().min(
            self.info()
                .context_length()
                .map_or(usize::MAX, |tokens| tokens as usize),
        );
        let (first, last) = self.weights().native.frame();
        let mut tokens = self.tokenize(text)?;
        let frame = first.iter().chain(&last).count();
        if truncate {
            tokens.truncate(limit.saturating_sub(frame));
        }
        match tokens.len() + frame {
            0 => Err(Error::invalid(
                "a text to embed",
                "it is empty",
                "leave it out",
            )),
            tokens if tokens > limit => Err(Error::TooLong {
                tokens,
                limit,
                index: Some(index),
                fix: "split the text, or ask for truncation",
            }),
            _ => Ok(first.into_iter().chain(tokens).chain(last).collect()),
        }
    }
}
