//! The model that users hold.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::held::{Held, Holders};
use super::local::LocalModel;
#[cfg(feature = "worker")]
use super::proxy::{Method, Proxy};
use crate::background::SerialExecutor;
use crate::load;
use crate::native::finish_teardown;
use crate::os_path::OsPath;
use crate::{Error, ModelInfo, ModelOptions, Placement, Result, ToSource, Token};

/// A model's weights, loaded once and shared by everything that is made from them.
///
/// Cloning is cheap, and the weights are freed with the last handle, chat or reply, or by [`unload`](Self::unload). Once async code
/// has used it, that happens on another thread, which a later load and the program's exit wait for.
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    location: Held<Location>,
    holders: Holders,
    facts: Facts,
    info: ModelInfo,
    placement: Placement,
    /// By token. A copy, since it is lent out for longer than the weights may last.
    pieces: OnceLock<Vec<Vec<u8>>>,
    /// For awaited embedding, so that many calls do not each make a context.
    executor: SerialExecutor,
}

#[derive(Clone)]
enum Location {
    Local(LocalModel),
    #[cfg(feature = "worker")]
    Worker(Arc<dyn Proxy>),
}

/// What is known without the weights at hand.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Facts {
    path: OsPath,
    context_size: usize,
    threads: usize,
    sees_pictures: bool,
    special_tokens: (Option<Token>, Option<Token>),
    /// `None` where the weights are asked, since finding out compiles the template.
    takes_tools: Option<bool>,
}

impl ModelOptions {
    /// Loads the model. `source` is as for [`Model::load`].
    pub fn load(&self, source: impl ToSource) -> Result<Model> {
        let source = source.to_source()?;
        let defaults = source.0.defaults()?;
        finish_teardown();
        let (mut loaded, draft) = load::load(source, &self.over(&defaults))?;
        loaded.0.info.add_defaults(defaults);
        let draft = draft.map(|draft| LocalModel::new(draft, None));
        let local = LocalModel::new(loaded, draft.transpose()?)?;
        let weights = local.weights();
        let facts = Facts {
            path: OsPath(weights.path.clone()),
            context_size: local.context_size(),
            threads: local.plan().context.threads,
            sees_pictures: local.encoder().is_ok(),
            special_tokens: local.special_tokens(),
            takes_tools: None,
        };
        let (info, placement) = (weights.info.clone(), weights.placement.clone());
        Model::new(Location::Local(local), facts, info, placement)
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
    fn new(
        location: Location,
        facts: Facts,
        info: ModelInfo,
        placement: Placement,
    ) -> Result<Self> {
        let holders = Holders::default();
        Ok(Self(Arc::new(Shared {
            location: holders.hold(location)?,
            holders,
            facts,
            info,
            placement,
            pieces: OnceLock::new(),
            executor: SerialExecutor::default(),
        })))
    }

    /// Loads a model on the best usable GPU, or else on the CPU, fitted to the free memory.
    ///
    /// `source` is a GGUF file, a [`Source`](crate::Source), or any name that this describes.
    /// [`ModelOptions`] has the settings.
    pub fn load(source: impl ToSource) -> Result<Self> {
        ModelOptions::new().load(source)
    }

    /// Frees the weights and every context now, or ends its worker, whatever handles remain.
    ///
    /// Its chats, sessions, engines and running replies then give [`Error::Unloaded`], and keep their messages.
    /// This waits for a batch that is being computed. An embedding that has begun keeps the weights until it ends.
    ///
    /// ```
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let mut chat = model.chat()?;
    /// model.unload();
    /// assert!(matches!(chat.send("Hello"), Err(llama_hip::Error::Unloaded)));
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn unload(&self) {
        #[cfg(feature = "worker")]
        let proxy = self.proxy();
        self.0.holders.release();
        #[cfg(feature = "worker")]
        proxy.inspect(|proxy| proxy.shut_down());
    }

    /// Whether it has not been [unloaded](Self::unload).
    pub fn is_loaded(&self) -> bool {
        !self.0.holders.is_released()
    }

    fn location(&self) -> Result<Location> {
        self.0.location.with(|location| Ok(location.clone()))
    }

    pub(crate) fn local(&self) -> Result<LocalModel> {
        match self.location()? {
            Location::Local(local) => Ok(local),
            #[cfg(feature = "worker")]
            Location::Worker(_) => Err(Error::Unsupported {
                action: "make a context in this process: it runs in a worker",
                fix: "generate through its engine",
            }),
        }
    }

    /// Keeps `value` until the model is unloaded.
    pub(crate) fn hold<T: Send + 'static>(&self, value: T) -> Result<Held<T>> {
        self.0.holders.hold(value)
    }

    /// From now on, dropping it or one of its engines does not block.
    pub(crate) fn mark_async(&self) {
        match self.location() {
            Ok(Location::Local(local)) => local.mark_async(),
            #[cfg(feature = "worker")]
            Ok(Location::Worker(proxy)) => proxy.mark_async(),
            Err(_) => {}
        }
    }

    pub(crate) fn executor(&self) -> SerialExecutor {
        self.mark_async();
        self.0.executor.clone()
    }

    /// The GGUF file.
    pub fn path(&self) -> &Path {
        &self.0.facts.path.0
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
        self.0.facts.context_size
    }

    /// Whether messages may hold [pictures](crate::Picture).
    pub fn sees_pictures(&self) -> bool {
        self.0.facts.sees_pictures
    }

    /// Whether its own template can offer it [tools](crate::Tool). A model that is unloaded may say no.
    pub fn takes_tools(&self) -> bool {
        let ask = || self.local().is_ok_and(|local| local.takes_tools());
        self.0.facts.takes_tools.unwrap_or_else(ask)
    }

    /// The number of threads that compute on the CPU.
    pub fn threads(&self) -> usize {
        self.0.facts.threads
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
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            return proxy.call(Method::Tokenize, text, &Default::default());
        }
        self.local()?.tokenizer().encode_text(text)
    }

    /// Tokenizes trusted text, in which a spelling such as `<|im_start|>` is that control token.
    pub fn tokenize_markup(&self, text: &str) -> Result<Vec<Token>> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            return proxy.call(Method::TokenizeMarkup, text, &Default::default());
        }
        self.local()?.tokenizer().encode_markup(text)
    }

    /// The tokens that the model expects before and after a text, such as BOS, or BERT's `[CLS]` and `[SEP]`.
    pub fn special_tokens(&self) -> (Option<Token>, Option<Token>) {
        self.0.facts.special_tokens
    }

    /// The text of `tokens`, with control tokens spelt out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            return proxy.call(Method::Detokenize, tokens, &Default::default());
        }
        self.local()?.tokenizer().decode(tokens)
    }

    /// The bytes of one token, which may be part of a character.
    pub fn token_bytes(&self, token: Token) -> Result<&[u8]> {
        let pieces = self.pieces()?;
        let piece = pieces.get(token as usize).ok_or(Error::UnknownToken {
            token,
            vocabulary_size: pieces.len(),
        });
        Ok(piece?)
    }

    pub(crate) fn pieces(&self) -> Result<&[Vec<u8>]> {
        if let Some(pieces) = self.0.pieces.get() {
            return Ok(pieces);
        }
        let pieces = match self.location()? {
            Location::Local(local) => {
                let tokenizer = local.tokenizer();
                let piece = |token| tokenizer.piece(token as Token).to_vec();
                (0..tokenizer.len()).map(piece).collect()
            }
            #[cfg(feature = "worker")]
            Location::Worker(proxy) => proxy.call(Method::Pieces, (), &Default::default())?,
        };
        Ok(self.0.pieces.get_or_init(|| pieces))
    }
}

#[cfg(feature = "worker")]
impl Model {
    pub(crate) fn in_worker(
        proxy: Arc<dyn Proxy>,
        facts: Facts,
        info: ModelInfo,
        placement: Placement,
    ) -> Result<Self> {
        Self::new(Location::Worker(proxy), facts, info, placement)
    }

    /// For its handle in another process.
    pub(crate) fn facts(&self) -> Facts {
        Facts {
            takes_tools: Some(self.takes_tools()),
            ..self.0.facts.clone()
        }
    }

    pub(crate) fn proxy(&self) -> Option<Arc<dyn Proxy>> {
        match self.location().ok()? {
            Location::Worker(proxy) => Some(proxy),
            Location::Local(_) => None,
        }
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
