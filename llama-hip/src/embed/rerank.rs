//! Scoring texts against a query.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::embedder::{self, Reduction};
use super::framing::{self, Pair};
use super::labels::Labels;
use crate::model::LocalModel;
#[cfg(feature = "worker")]
use crate::model::Method;
use crate::native::Pooled;
use crate::{Cancel, Error, Model, Result, Token, Usage};

/// How to rerank texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct RerankOptions {
    pub(crate) truncate: bool,
    #[serde(skip)]
    cancel: Cancel,
}

impl RerankOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cuts a query and a text that do not fit the model's window together, the longer of the two
    /// first. By default that is an error.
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The model's raw score for each text, in the texts' order. A higher one fits the query better.
    /// It is a logit, or a probability where the model's head gives those, as Qwen3's does.
    pub scores: Vec<f32>,
    /// The same from 0 to 1, for comparing with a threshold.
    pub relevance: Vec<f64>,
    /// The texts' indices, the best first.
    pub order: Vec<usize>,
    /// How many tokens each text has, with its query.
    pub token_counts: Vec<usize>,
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
        self.rerank_pairs(texts.into_iter().map(|text| (query, text)), options)
    }

    /// Scores pairs of a query and a text, which share batches whatever their queries are.
    pub fn rerank_pairs(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        options: &RerankOptions,
    ) -> Result<Ranking> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            let pairs = Vec::from_iter(pairs);
            let pairs = pairs
                .iter()
                .map(|(query, text)| (query.as_ref(), text.as_ref()));
            let arguments = (Vec::<(&str, &str)>::from_iter(pairs), options);
            return proxy.call(Method::RerankPairs, arguments, &options.cancel);
        }
        let model = self.local()?;
        let (started, labels) = (Instant::now(), model.labels()?);
        let texts: Vec<_> = model.framed(pairs, options).collect::<Result<_>>()?;
        let outputs = embedder::run(
            &model,
            &texts,
            Reduction::Whole(Pooled::Scores),
            &options.cancel,
        )?;
        let (scores, relevance): (Vec<_>, _) = outputs.iter().map(|it| labels.score(it)).unzip();
        let mut order = Vec::from_iter(0..scores.len());
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        Ok(Ranking {
            scores,
            relevance,
            order,
            token_counts: texts.iter().map(Vec::len).collect(),
            usage: embedder::usage(&texts, started),
        })
    }

    /// For `llama-hip serve`: fails as reranking would for its input, and computes nothing.
    #[doc(hidden)]
    pub fn check_rerank(
        &self,
        query: &str,
        texts: impl IntoIterator<Item: AsRef<str>>,
        options: &RerankOptions,
    ) -> Result<()> {
        let model = self.local()?;
        model.labels()?;
        model
            .framed(texts.into_iter().map(|text| (query, text)), options)
            .try_for_each(|tokens| tokens.map(drop))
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
        self.executor()
            .run(cancel, move || model.rerank_with(&query, texts, &options))
            .await
    }
}

impl LocalModel {
    fn labels(&self) -> Result<Labels> {
        if !framing::is_reranker(self.info()) {
            return Err(Error::Unsupported {
                action: "rerank texts: it has no head that scores them",
                fix: "load a cross-encoder, such as hf:cross-encoder/ms-marco-MiniLM-L6-v2",
            });
        }
        Labels::of(self.info())
    }

    /// A query is tokenized once for as long as it repeats.
    fn framed(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        options: &RerankOptions,
    ) -> impl Iterator<Item = Result<Vec<Token>>> {
        let mut last: Option<(String, Pair<'_>)> = None;
        (0..).zip(pairs).map(move |(index, (query, text))| {
            let query = query.as_ref();
            let (_, pair) = match last.take().filter(|(known, _)| known == query) {
                Some(same) => last.insert(same),
                None => last.insert((query.to_owned(), Pair::new(self, query)?)),
            };
            pair.with(index, text.as_ref(), options.truncate)
        })
    }
}
