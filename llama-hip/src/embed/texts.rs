//! Embedding texts, as users ask for it.

use std::time::Instant;

use llama_hip_models::gguf::keys::{
    DEFAULT_PROMPT, DIMENSIONS, KEEPS_LENGTH, POOLS_AFTER_PROMPT, PROMPTS,
};
use serde::{Deserialize, Serialize};

use super::embedder::{self, Reduction};
use super::framing;
use crate::model::LocalModel;
#[cfg(feature = "worker")]
use crate::model::Method;
use crate::native::Pooled;
use crate::{Cancel, Error, MetadataValue, Model, Pooling, Result, Token, Usage};

/// llama.cpp's numbers.
const MEAN_POOLING: u32 = 1;
const FIRST_POOLING: u32 = 2;

/// What a text is in a search. Many models are trained with a prompt before each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TextKind {
    /// What is asked.
    Query,
    /// What is searched.
    Document,
}

/// How to embed texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct EmbedOptions {
    pub(crate) truncate: Option<bool>,
    pooling: Option<Pooling>,
    kind: Option<TextKind>,
    prompt: Option<String>,
    dimensions: Option<usize>,
    #[serde(skip)]
    cancel: Cancel,
}

impl EmbedOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Embeds the start of a text that is longer than the model's window. By default that is an error.
    pub fn truncate(mut self, truncate: bool) -> Self {
        self.truncate = Some(truncate);
        self
    }

    /// The default is the model's own pooling, or the mean if it names none.
    pub fn pooling(mut self, pooling: Pooling) -> Self {
        self.pooling = Some(pooling);
        self
    }

    /// Puts the model's own prompt for that kind of text before each, if it has one. An import takes
    /// those from sentence-transformers' settings. A text of no kind gets any default prompt.
    pub fn kind(mut self, kind: TextKind) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Puts this before each text, in place of any prompt of the model's: `"query: "` for E5, say.
    pub fn prompt(mut self, prompt: impl Into<String>) -> Self {
        self.prompt = Some(prompt.into());
        self
    }

    /// Keeps only the first numbers of each vector, at a length of 1 again. That loses little only in
    /// a model that was trained for it. The default is the model's `truncate_dim`, or all.
    pub fn dimensions(mut self, count: usize) -> Self {
        self.dimensions = Some(count);
        self
    }

    /// Ends with [`Error::Cancelled`] when `cancel` is raised.
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }
}

/// The result of [`Model::embed`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Embeddings {
    /// One vector of length 1 for each text, so a dot product is a cosine. Only an import whose
    /// settings compare vectors by their lengths too, and do not normalise them, keeps those.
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
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            let texts = Vec::from_iter(texts.into_iter().map(|text| text.as_ref().to_owned()));
            return proxy.call(Method::Embed, (texts, options), &options.cancel);
        }
        let model = self.local()?;
        model.embed_framed(model.prompted(texts, options), options)
    }

    /// Embeds lists of tokens exactly as they are: with no prompt, and none of the
    /// [special tokens](Self::special_tokens) added.
    pub fn embed_tokens(
        &self,
        lists: impl IntoIterator<Item: AsRef<[Token]>>,
        options: &EmbedOptions,
    ) -> Result<Embeddings> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            let lists = Vec::from_iter(lists.into_iter().map(|list| list.as_ref().to_vec()));
            return proxy.call(Method::EmbedTokens, (lists, options), &options.cancel);
        }
        let model = self.local()?;
        let given = |(index, list): (usize, _)| {
            framing::given(
                &model,
                index,
                AsRef::<[Token]>::as_ref(&list),
                options.truncate == Some(true),
            )
        };
        model.embed_framed((0..).zip(lists).map(given), &options.clone().prompt(""))
    }

    /// For `llama-hip serve`: fails as embedding would for its input, and computes nothing.
    #[doc(hidden)]
    pub fn check_embed(
        &self,
        texts: impl IntoIterator<Item: AsRef<str>>,
        options: &EmbedOptions,
    ) -> Result<()> {
        let model = self.local()?;
        model.reduction(options)?;
        model.dimensions(options)?;
        (model.prompted(texts, options)).try_for_each(|tokens| tokens.map(drop))
    }

    /// Embeds on another thread, after the model's earlier such calls. Dropping the future cancels it.
    pub async fn embed_async(
        &self,
        texts: impl IntoIterator<Item: Into<String>>,
        options: &EmbedOptions,
    ) -> Result<Embeddings> {
        let (model, cancel) = (self.clone(), options.cancel.child());
        let texts: Vec<String> = texts.into_iter().map(Into::into).collect();
        let options = options.clone().cancel(&cancel);
        self.executor()
            .run(cancel, move || model.embed_with(texts, &options))
            .await
    }
}

impl LocalModel {
    fn embed_framed(
        &self,
        texts: impl Iterator<Item = Result<Vec<Token>>>,
        options: &EmbedOptions,
    ) -> Result<Embeddings> {
        let (started, reduction) = (Instant::now(), self.reduction(options)?);
        let dimensions = self.dimensions(options)?;
        let texts: Vec<_> = texts.collect::<Result<_>>()?;
        let vectors = embedder::run(self, &texts, reduction, &options.cancel)?;
        let finish = match self.info().get(KEEPS_LENGTH) {
            Some(MetadataValue::Bool(true)) => <[f32]>::to_vec,
            _ => normalised,
        };
        Ok(Embeddings {
            vectors: vectors
                .into_iter()
                .map(|it| finish(&it[..dimensions]))
                .collect(),
            token_counts: texts.iter().map(Vec::len).collect(),
            usage: embedder::usage(&texts, started),
        })
    }

    fn dimensions(&self, options: &EmbedOptions) -> Result<usize> {
        let width = self.weights().native.embedding_width();
        let own = match self.info().get(DIMENSIONS) {
            Some(MetadataValue::Integer(count @ 1..)) => width.min(count as usize),
            _ => width,
        };
        let dimensions = options.dimensions.unwrap_or(own);
        Error::check_range("dimensions", dimensions, 1..=width).map(|()| dimensions)
    }

    fn prompt(&self, options: &EmbedOptions) -> String {
        let key = (options.kind).map_or(DEFAULT_PROMPT, |kind| PROMPTS[kind as usize]);
        let own = || Some(self.info().get(key)?.to_string());
        options.prompt.clone().or_else(own).unwrap_or_default()
    }

    fn prompted(
        &self,
        texts: impl IntoIterator<Item: AsRef<str>>,
        options: &EmbedOptions,
    ) -> impl Iterator<Item = Result<Vec<Token>>> {
        let prompt = self.prompt(options);
        (0..).zip(texts).map(move |(index, text)| {
            let text = [&prompt, text.as_ref()].concat();
            framing::single(self, index, &text, options.truncate == Some(true))
        })
    }

    fn reduction(&self, options: &EmbedOptions) -> Result<Reduction> {
        if framing::is_reranker(self.info()) {
            return Err(Error::Unsupported {
                action: "embed text: it is a reranker, or another classifier",
                fix: "load an embedding model; this one is for reranking",
            });
        }
        let (own, prompt) = (self.info().pooling(), self.prompt(options));
        let skips = self.info().get(POOLS_AFTER_PROMPT) == Some(MetadataValue::Bool(true));
        if skips && !prompt.is_empty() {
            // sentence-transformers counts the prompt's tokens alone, with the one that opens a text.
            let length =
                self.special_tokens().0.iter().len() + self.tokenizer().encode_text(&prompt)?.len();
            match (options.pooling, own) {
                (Some(Pooling::Mean), _) | (None, None | Some(MEAN_POOLING)) => {
                    return Ok(Reduction::MeanAfter(length));
                }
                (Some(Pooling::First), _) | (None, Some(FIRST_POOLING)) => {
                    return Ok(Reduction::FirstAfter(length));
                }
                _ => {}
            }
        }
        Ok(Reduction::Whole(match (options.pooling, own) {
            (None, Some(_)) => Pooled::AsTrained,
            (chosen, _) => Pooled::By(chosen.unwrap_or(Pooling::Mean)),
        }))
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
