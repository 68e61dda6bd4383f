//! Completions that share one context.

use std::fmt;

use crate::generate::{Batcher, Cache, Prepared};
use crate::{Error, GenerateOptions, Model, Prompt, Reply, Result};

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
    batcher: Batcher,
}

impl Session {
    pub(crate) fn new(model: &Model) -> Result<Self> {
        Ok(Self {
            model: model.clone(),
            batcher: Batcher::new(model, model.loaded().context)?,
        })
    }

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
        self.start(
            prompt
                .into()
                .prepare(&self.model, options, self.batcher.limit())?,
        )
    }

    /// The logits for the token after `prompt`, by token id.
    pub fn logits<'p>(&mut self, prompt: impl Into<Prompt<'p>>) -> Result<&[f32]> {
        let tokens = prompt
            .into()
            .into_tokens(&self.model, self.batcher.limit())?;
        if tokens.is_empty() {
            return Err(Error::empty_prompt());
        }
        self.cache().evaluate(0, &tokens)
    }

    /// Forgets everything that was evaluated.
    pub fn clear(&mut self) {
        self.cache().clear(0);
    }

    pub(crate) fn start(&mut self, prepared: Prepared) -> Result<Reply<'_>> {
        Reply::start(&mut self.batcher, prepared)
    }

    pub(crate) fn into_completion(
        self,
        prompt: Prompt<'_>,
        options: &GenerateOptions,
    ) -> Result<Reply<'static>> {
        let prepared = prompt.prepare(&self.model, options, self.batcher.limit())?;
        Reply::start(self.batcher, prepared)
    }

    pub(crate) fn cache(&mut self) -> &mut Cache {
        self.batcher.cache()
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
