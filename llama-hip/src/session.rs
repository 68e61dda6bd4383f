//! Completions that share one context.

use std::fmt;

use crate::generate::{Batcher, CacheRetention, KvCacheManager, PreparedJob, SequenceSnapshot};
use crate::model::Held;
use crate::{Error, GenerateOptions, Model, Prompt, Reply, Result, TokenLogprobs};

/// A context for raw completions. It remembers its last prompt and reply, and evaluates only the
/// part of the next prompt that differs.
///
/// ```
/// # use llama_hip::GenerateOptions;
/// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
/// let mut session = model.session()?;
/// let options = GenerateOptions::new().max_tokens(4);
/// session.complete("A long document. Question one:", &options)?.finish()?;
/// let second = session.complete("A long document. Question two:", &options)?.finish()?;
/// assert!(second.usage.cached_tokens > 0);
/// # Ok::<(), llama_hip::Error>(())
/// ```
pub struct Session {
    model: Model,
    batcher: Held<Batcher>,
    /// A copy, since it is lent out for longer than the context may last.
    logits: Vec<f32>,
}

impl Model {
    /// Continues a text, with no template.
    ///
    /// ```
    /// # use llama_hip::GenerateOptions;
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let options = GenerateOptions::new().temperature(0.0).max_tokens(16).stop("\n");
    /// for piece in model.complete("The capital of France is", &options)? {
    ///     print!("{}", piece?);
    /// }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn complete<'a>(
        &self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Reply<'static>> {
        let local = self.local()?;
        let batcher = Batcher::new(&local, local.plan().context, CacheRetention::Nothing)?;
        let prepared = prompt.into().prepare(&local, options, batcher.limit())?;
        Reply::start(self, self.hold(batcher)?, prepared)
    }

    /// The log-probability of each token of a text but the first, which has nothing before it. Their sum is the text's.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let scores = model.score("The cat sat on the mat.")?;
    /// let mean = scores.iter().map(|it| it.logprob).sum::<f32>() / scores.len() as f32;
    /// println!("perplexity: {}", (-mean).exp());
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn score<'a>(&self, text: impl Into<Prompt<'a>>) -> Result<Vec<TokenLogprobs>> {
        let options = GenerateOptions::new().prompt_logprobs(0).max_tokens(0);
        Ok(self.complete(text, &options)?.finish()?.prompt_logprobs)
    }

    /// A context for many completions, which evaluates a shared prefix only once.
    pub fn session(&self) -> Result<Session> {
        let local = self.local()?;
        let batcher = Batcher::new(&local, local.plan().context, CacheRetention::Checkpoints)?;
        Ok(Session {
            model: self.clone(),
            batcher: self.hold(batcher)?,
            logits: Vec::new(),
        })
    }
}

impl Session {
    /// The model that it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Continues `prompt`.
    pub fn complete<'p>(
        &mut self,
        prompt: impl Into<Prompt<'p>>,
        options: &GenerateOptions,
    ) -> Result<Reply<'_>> {
        let limit = self.batcher.with(|batcher| Ok(batcher.limit()))?;
        self.start(
            prompt
                .into()
                .prepare(&self.model.local()?, options, limit)?,
        )
    }

    /// The logits for the token after `prompt`, by token id.
    pub fn logits<'p>(&mut self, prompt: impl Into<Prompt<'p>>) -> Result<&[f32]> {
        let local = self.model.local()?;
        self.batcher.with(|batcher| {
            let tokens = prompt.into().into_tokens(&local, batcher.limit())?;
            if tokens.is_empty() {
                return Err(Error::empty_prompt());
            }
            (batcher.drop_jobs().evaluate(0, &tokens)?).clone_into(&mut self.logits);
            Ok(())
        })?;
        Ok(&self.logits)
    }

    /// Forgets everything that was evaluated.
    pub fn clear(&mut self) {
        self.with_cache(|cache| cache.clear(0));
    }

    pub(crate) fn start(&mut self, prepared: PreparedJob) -> Result<Reply<'_>> {
        Reply::start(&self.model, self.batcher.clone(), prepared)
    }

    pub(crate) fn save(&mut self) -> Option<SequenceSnapshot> {
        self.with_cache(|cache| cache.save(0))?
    }

    pub(crate) fn restore(&mut self, snapshot: SequenceSnapshot) {
        self.with_cache(|cache| cache.restore(0, snapshot));
    }

    /// `None` once the model is unloaded.
    fn with_cache<T>(&mut self, work: impl FnOnce(&mut KvCacheManager) -> T) -> Option<T> {
        (self.batcher.with(|batcher| Ok(work(batcher.drop_jobs())))).ok()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Session")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
