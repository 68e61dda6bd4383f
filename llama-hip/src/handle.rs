//! A loaded model.

mod load;
mod memory;
mod options;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::memory::{Fit, Shortfall};
pub use self::options::{KvCache, ModelOptions};
use crate::chat::TemplateCache;
use crate::native::{self, ContextParams};
use crate::text::Tokenizer;
use crate::{
    Chat, ChatOptions, GenerateOptions, ModelInfo, Placement, Prompt, Reply, Result, Session, Token,
};

/// A model's weights, loaded once and shared by everything that is made from them.
///
/// Cloning is cheap, and the weights are freed with the last handle, chat or reply.
#[derive(Clone)]
pub struct Model(Arc<Loaded>);

pub(crate) struct Loaded {
    pub(crate) native: Arc<native::Model>,
    pub(crate) tokenizer: Arc<Tokenizer>,
    pub(crate) templates: TemplateCache,
    #[cfg(feature = "json")]
    pub(crate) guidance: crate::constraint::Guidance,
    /// For one sequence of the full context size.
    pub(crate) context: ContextParams,
    /// A context that the user sized is allocated whole; a fitted one grows as it fills.
    pub(crate) context_is_fixed: bool,
    /// Equal only between loads that compute the same cache from the same tokens.
    pub(crate) identity: String,
    pub(crate) memory: memory::Limits,
    path: PathBuf,
    info: ModelInfo,
    placement: Placement,
}

impl Model {
    /// Loads a model on the best usable GPU, or else on the CPU, fitted to the free memory.
    ///
    /// `source` is a GGUF file or anything else that [`Source`](crate::Source) describes.
    /// [`ModelOptions`] has the settings.
    pub fn load(source: impl AsRef<OsStr>) -> Result<Self> {
        ModelOptions::new().load(source)
    }

    pub(crate) fn loaded(&self) -> &Loaded {
        &self.0
    }

    /// The GGUF file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The file's metadata.
    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// Where the model runs and, if that is the CPU, why.
    pub fn placement(&self) -> &Placement {
        &self.0.placement
    }

    /// The most tokens that a prompt and its reply can have together.
    pub fn context_size(&self) -> usize {
        self.0.context.cells
    }

    /// The number of threads that compute on the CPU.
    pub fn threads(&self) -> usize {
        self.0.context.threads
    }

    /// Tokenizes plain text. No token is added, and nothing in the text becomes a control token.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let tokens = model.tokenize("Hello, 世界")?;
    /// assert_eq!(model.detokenize(&tokens)?, "Hello, 世界");
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        self.0.tokenizer.encode_text(text)
    }

    /// Tokenizes trusted text, in which a spelling such as `<|im_start|>` is that control token.
    pub fn tokenize_markup(&self, text: &str) -> Result<Vec<Token>> {
        self.0.tokenizer.encode_markup(text)
    }

    /// The text of `tokens`, with control tokens spelt out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        self.0.tokenizer.decode(tokens)
    }

    /// The bytes of one token, which may be part of a character.
    pub fn token_bytes(&self, token: Token) -> Result<&[u8]> {
        self.0.tokenizer.check(&[token])?;
        Ok(self.0.tokenizer.piece(token))
    }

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
        self.session()?.into_completion(prompt.into(), options)
    }

    /// A context for many completions, which evaluates a shared start only once.
    pub fn session(&self) -> Result<Session> {
        Session::new(self)
    }

    /// Starts a conversation through the model's own template.
    pub fn chat(&self) -> Result<Chat> {
        self.chat_with(ChatOptions::new())
    }

    /// Starts a conversation with tools, another template or other settings.
    pub fn chat_with(&self, options: ChatOptions) -> Result<Chat> {
        Chat::new(self, options)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Model")
            .field("path", &self.path())
            .field("placement", self.placement())
            .field("context_size", &self.context_size())
            .finish_non_exhaustive()
    }
}
