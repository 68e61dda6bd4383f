//! Scoring texts against a query.

use std::time::Instant;

use super::embedder;
use super::framing::{self, Pair};
use crate::native::Pooled;
use crate::{Cancel, Error, Model, Result, Usage};

/// How to rerank texts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RerankOptions {
    truncate: bool,
    cancel: Cancel,
}

impl RerankOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Scores the start of a text that does not fit the model's window beside the query. By default that is an error.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.truncate = truncate;
        self
    }

    /// Ends with [`Error::Cancelled`] when `cancel` is raised.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }
}

/// The result of [`Model::rerank`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ranking {
    /// The model's raw score for each text, in the texts' order. A higher one fits the query better.
    pub scores: Vec<f32>,
    /// The texts' indices, the best first.
    pub order: Vec<usize>,
    /// Token counts and timings.
    pub usage: Usage,
}

impl Model {
    /// Whether it scores texts against a query. Such a model can neither embed nor generate.
    pub fn is_reranker(&self) -> bool {
        framing::is_reranker(self.info())
    }

    /// Scores each text as an answer to `query`, with a cross-encoder.
    ///
    /// ```no_run
    /// let model = llama_hip::Model::load("hf:cross-encoder/ms-marco-MiniLM-L6-v2")?;
    /// let texts = ["Paris lies on the Seine.", "Cats sleep a lot."];
    /// println!("{}", texts[model.rerank("Which river is in Paris?", texts)?.order[0]]);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn rerank(
        &self,
        query: &str,
        texts: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Ranking> {
        self.rerank_with(query, texts, &RerankOptions::new())
    }

    /// Reranks texts, with settings.
    pub fn rerank_with(
        &self,
        query: &str,
        texts: impl IntoIterator<Item: AsRef<str>>,
        options: &RerankOptions,
    ) -> Result<Ranking> {
        let started = Instant::now();
        if !self.is_reranker() {
            return Err(Error::Unsupported {
                action: "rerank texts: it has no head that scores them",
                fix: "load a cross-encoder, such as hf:cross-encoder/ms-marco-MiniLM-L6-v2",
            });
        }
        let pair = Pair::new(self, query)?;
        let frame = |(index, text): (_, &str)| pair.with(index, text, options.truncate);
        let texts = (0..)
            .zip(texts)
            .map(|(index, text)| frame((index, text.as_ref())));
        let texts: Vec<_> = texts.collect::<Result<_>>()?;
        let labels = embedder::run(self, &texts, Pooled::Scores, &options.cancel)?;
        // Where there are several, the first is "yes".
        let scores: Vec<_> = labels
            .iter()
            .filter_map(|labels| labels.first().copied())
            .collect();
        let mut order = Vec::from_iter(0..scores.len());
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        Ok(Ranking {
            scores,
            order,
            usage: embedder::usage(&texts, started),
        })
    }

    /// Reranks on another thread, after the model's earlier such calls. Dropping the future cancels it.
    pub async fn rerank_async(
        &self,
        query: &str,
        texts: impl IntoIterator<Item: Into<String>>,
        options: &RerankOptions,
    ) -> Result<Ranking> {
        let (model, query, cancel) = (self.clone(), query.to_owned(), options.cancel.child());
        let texts: Vec<String> = texts.into_iter().map(Into::into).collect();
        let options = options.clone().cancel(&cancel);
        self.lane()
            .run(cancel, move || model.rerank_with(&query, texts, &options))
            .await
    }
}
