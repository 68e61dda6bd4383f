//! Completions that share one context.

use std::fmt;

use crate::generate::{Batcher, CacheRetention, PreparedJob, SequenceSnapshot};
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
        let batcher = Batcher::new(self, self.plan().context, CacheRetention::Nothing)?;
        let prepared = prompt.into().prepare(self, options, batcher.limit())?;
        Reply::start(batcher, prepared)
    }

    /// A context for many completions, which evaluates a shared prefix only once.
    pub fn session(&self) -> Result<Session> {
        Ok(Session {
            model: self.clone(),
            batcher: Batcher::new(self, self.plan().context, CacheRetention::Checkpoints)?,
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
        self.batcher.drop_jobs().evaluate(0, &tokens)
    }

    /// Forgets everything that was evaluated.
    pub fn clear(&mut self) {
        self.batcher.drop_jobs().clear(0);
    }

    pub(crate) fn start(&mut self, prepared: PreparedJob) -> Result<Reply<'_>> {
        Reply::start(&mut self.batcher, prepared)
    }

    pub(crate) fn save(&mut self) -> Option<SequenceSnapshot> {
        self.batcher.drop_jobs().save(0)
    }

    pub(crate) fn restore(&mut self, snapshot: SequenceSnapshot) {
        self.batcher.drop_jobs().restore(0, snapshot);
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
