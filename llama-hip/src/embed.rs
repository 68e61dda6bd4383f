//! Embeddings.

use std::time::Instant;

use crate::native::{Batch, ContextParams, Purpose};
use crate::{Cancel, Error, Model, Pooling, Result, Token, Usage};

/// Texts in one batch attend to each other's masked places, so a much larger batch is slower.
const BATCH_TOKENS: usize = 512;
const BATCH_TEXTS: usize = 64;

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
        let Some(longest) = texts.iter().map(Vec::len).max() else {
            return Ok(Embeddings::default());
        };
        // llama.cpp's numbers for mean, first and last; 0 is none, and 4 a reranker's score.
        let names_pooling = self
            .info()
            .hyperparameter("pooling_type")
            .is_some_and(|kind| kind != 0);
        let pooling = options
            .pooling
            .or((!names_pooling).then_some(Pooling::Mean));
        let cells = longest.max(BATCH_TOKENS);
        // These split a batch between sequences in a way that pooling cannot follow.
        let sequences = if self.weights().native.is_recurrent() {
            1
        } else {
            texts.len().min(BATCH_TEXTS)
        };
        let mut context = self.new_context(ContextParams {
            purpose: Purpose::Embed(pooling),
            cells,
            sequences,
            ..self.plan().context
        })?;
        if !context.pools() {
            return Err(Error::Unsupported {
                action: "embed text: it is a reranker",
                fix: "load an embedding model",
            });
        }

        let (mut vectors, mut batch) = (Vec::with_capacity(texts.len()), Batch::default());
        while vectors.len() < texts.len() {
            batch.clear();
            let mut count = 0;
            for tokens in texts[vectors.len()..].iter().take(sequences) {
                if batch.len() + tokens.len() > cells {
                    break;
                }
                for (position, &token) in tokens.iter().enumerate() {
                    batch.push(token, position, count, true);
                }
                count += 1;
            }
            let decoded = context.decode(&batch, Some(&options.cancel));
            if options.cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            decoded.map_err(Error::inference)?;
            for sequence in 0..count {
                vectors.push(normalised(
                    context.embedding(sequence).map_err(Error::inference)?,
                ));
                context.truncate(sequence, 0).map_err(Error::inference)?;
            }
        }
        let usage = Usage {
            prompt_tokens: texts.iter().map(Vec::len).sum(),
            prompt_time: started.elapsed(),
            ..Usage::default()
        };
        Ok(Embeddings { vectors, usage })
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
