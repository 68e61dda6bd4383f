//! The model that users hold: its weights and plan, and what the layers above those derive from them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::background::SerialExecutor;
use crate::constraint::Compiler;
use crate::load::{self, Loaded};
use crate::media::Encoder;
use crate::native::{ContextParams, Native, Teardown, finish_teardown};
use crate::plan::{Lease, MemoryPlan};
use crate::template::Templates;
use crate::text::Tokenizer;
use crate::weights::Weights;
use crate::{Error, ModelInfo, ModelOptions, Placement, Result, ToSource, Token};

/// A model's weights, loaded once and shared by everything that is made from them.
///
/// Cloning is cheap, and the weights are freed with the last handle, chat or reply. Once async code
/// has used it, that happens on another thread, which a later load and the program's exit wait for.
#[derive(Clone)]
pub struct Model(Arc<Teardown<Parts>>);

struct Parts {
    encoder: Option<Encoder>,
    weights: Weights,
    plan: MemoryPlan,
    tokenizer: Arc<Tokenizer>,
    templates: Templates,
    constraints: Compiler,
    draft: Option<Model>,
    /// For awaited embedding, so that many calls do not each make a context.
    executor: SerialExecutor,
}

impl ModelOptions {
    /// Loads the model. `source` is as for [`Model::load`].
    pub fn load(&self, source: impl ToSource) -> Result<Model> {
        let source = source.to_source()?;
        let defaults = source.0.defaults()?;
        finish_teardown();
        let (mut loaded, draft) = load::load(source, &self.over(&defaults))?;
        loaded.0.info.add_defaults(defaults);
        let draft = draft.map(|draft| Model::new(draft, None)).transpose()?;
        Model::new(loaded, draft)
    }

    /// Where [`load`](Self::load) would put the model now. It is fetched, and no weight is read or sent.
    pub fn placement(&self, source: impl ToSource) -> Result<Placement> {
        let source = source.to_source()?;
        let options = self.over(&source.0.defaults()?);
        finish_teardown();
        load::placement(source, &options)
    }

    /// Loads the model on another thread, for any async runtime. Dropping the future cancels it.
    pub async fn load_async(&self, source: impl ToSource) -> Result<Model> {
        let (source, cancel) = (source.to_source()?, self.cancel.child());
        let options = self.clone().cancel(&cancel);
        SerialExecutor::default()
            .run(cancel, move || {
                options.load(source).inspect(Model::mark_async)
            })
            .await
    }
}

impl Model {
    fn new((weights, plan): Loaded, draft: Option<Self>) -> Result<Self> {
        let native = Native::get()?;
        let tokenizer = Tokenizer::new(&weights.native);
        let tokenizer =
            Arc::new(tokenizer.map_err(|failure| native.refusal(&weights.path, failure))?);
        Ok(Self(Arc::new(Teardown::new(Parts {
            templates: Templates::new(&weights),
            constraints: Compiler::new(&weights.native, &tokenizer),
            encoder: weights.projector.as_ref().map(Encoder::new),
            executor: SerialExecutor::default(),
            tokenizer,
            weights,
            plan,
            draft,
        }))))
    }

    /// Loads a model on the best usable GPU, or else on the CPU, fitted to the free memory.
    ///
    /// `source` is a GGUF file, a [`Source`](crate::Source), or any name that this describes.
    /// [`ModelOptions`] has the settings.
    pub fn load(source: impl ToSource) -> Result<Self> {
        ModelOptions::new().load(source)
    }

    pub(crate) fn weights(&self) -> &Weights {
        &self.0.weights
    }

    pub(crate) fn plan(&self) -> &MemoryPlan {
        &self.0.plan
    }

    pub(crate) fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.0.tokenizer
    }

    pub(crate) fn templates(&self) -> &Templates {
        &self.0.templates
    }

    pub(crate) fn constraints(&self) -> &Compiler {
        &self.0.constraints
    }

    pub(crate) fn encoder(&self) -> Result<&Encoder> {
        self.0.encoder.as_ref().ok_or(Error::Unsupported {
            action: "see pictures: it has no projector",
            fix: "load a vision model, and name its `mmproj` file as the projector",
        })
    }

    /// From now on, dropping it or one of its engines does not block.
    pub(crate) fn mark_async(&self) {
        self.0.mark_async();
    }

    #[cfg(feature = "engine")]
    pub(crate) fn torn_down_alike<T: Send>(&self, value: T) -> Teardown<T> {
        self.0.sibling(value)
    }

    pub(crate) fn executor(&self) -> SerialExecutor {
        self.mark_async();
        self.0.executor.clone()
    }

    pub(crate) fn draft(&self) -> Option<&Self> {
        self.0.draft.as_ref()
    }

    pub(crate) fn lease(&self, params: ContextParams) -> Result<Lease> {
        finish_teardown();
        self.plan().lease(self.weights(), params)
    }

    /// The GGUF file.
    pub fn path(&self) -> &Path {
        &self.0.weights.path
    }

    /// The file's metadata.
    pub fn info(&self) -> &ModelInfo {
        &self.0.weights.info
    }

    /// Where the model runs and, if that is the CPU, why.
    pub fn placement(&self) -> &Placement {
        &self.0.weights.placement
    }

    /// The most tokens that a prompt and its reply can have together.
    pub fn context_size(&self) -> usize {
        self.0.plan.context.cells
    }

    /// A count that grows while the model computes.
    #[cfg_attr(not(feature = "worker"), allow(dead_code))]
    pub(crate) fn progress(&self) -> u64 {
        self.0.weights.native.progress()
    }

    /// The bytes that it and its contexts take, and those of them that are mapped.
    #[cfg_attr(not(feature = "worker"), allow(dead_code))]
    pub(crate) fn memory_in_use(&self) -> (u64, u64) {
        let (own, draft) = (
            self.0.plan.in_use(),
            self.draft().map_or((0, 0), Self::memory_in_use),
        );
        (own.0 + draft.0, own.1 + draft.1)
    }

    /// Whether messages may hold [pictures](crate::Picture).
    pub fn sees_pictures(&self) -> bool {
        self.0.encoder.is_some()
    }

    /// Whether a request has lately failed because `picture` could not be decoded.
    #[cfg_attr(not(feature = "worker"), allow(dead_code))]
    pub(crate) fn has_refused(&self, picture: &crate::Picture) -> bool {
        (self.0.encoder.as_ref()).is_some_and(|encoder| encoder.has_refused(picture))
    }

    /// The number of threads that compute on the CPU.
    pub fn threads(&self) -> usize {
        self.0.plan.context.threads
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

    /// The tokens that the model expects before and after a text, such as BOS, or BERT's `[CLS]` and `[SEP]`.
    pub fn special_tokens(&self) -> (Option<Token>, Option<Token>) {
        self.0.weights.native.frame()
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
