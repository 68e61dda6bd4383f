//! A model in this process: its weights and plan, and what the layers above those derive from them.

use std::sync::Arc;

use crate::constraint::Compiler;
use crate::load::Loaded;
use crate::media::Encoder;
use crate::native::{ContextParams, Native, Teardown, finish_teardown};
use crate::plan::{Lease, MemoryPlan};
use crate::template::Templates;
use crate::text::Tokenizer;
use crate::weights::Weights;
use crate::{Error, ModelInfo, Result, Token};

/// Each clone keeps the weights in memory, so what outlasts a call is [`Held`](super::Held).
#[derive(Clone)]
pub(crate) struct LocalModel(Arc<Teardown<Parts>>);

struct Parts {
    encoder: Option<Encoder>,
    weights: Weights,
    plan: MemoryPlan,
    tokenizer: Arc<Tokenizer>,
    templates: Templates,
    constraints: Compiler,
    draft: Option<LocalModel>,
}

impl LocalModel {
    pub(super) fn new((weights, plan): Loaded, draft: Option<Self>) -> Result<Self> {
        let native = Native::get()?;
        let tokenizer = Tokenizer::new(&weights.native);
        let tokenizer =
            Arc::new(tokenizer.map_err(|failure| native.refusal(&weights.path, failure))?);
        Ok(Self(Arc::new(Teardown::new(Parts {
            templates: Templates::new(&weights),
            constraints: Compiler::new(&weights.native, &tokenizer),
            encoder: weights.projector.as_ref().map(Encoder::new),
            tokenizer,
            weights,
            plan,
            draft,
        }))))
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

    pub(crate) fn draft(&self) -> Option<&Self> {
        self.0.draft.as_ref()
    }

    pub(crate) fn lease(&self, params: ContextParams) -> Result<Lease> {
        finish_teardown();
        self.plan().lease(self.weights(), params)
    }

    pub(crate) fn info(&self) -> &ModelInfo {
        &self.0.weights.info
    }

    pub(crate) fn context_size(&self) -> usize {
        self.0.plan.context.cells
    }

    pub(crate) fn special_tokens(&self) -> (Option<Token>, Option<Token>) {
        self.0.weights.native.frame()
    }

    pub(super) fn takes_tools(&self) -> bool {
        self.templates().get_for_tools(None).is_ok()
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

    /// Whether a request has lately failed because `picture` could not be decoded.
    #[cfg_attr(not(feature = "worker"), allow(dead_code))]
    pub(crate) fn has_refused(&self, picture: &crate::Picture) -> bool {
        (self.0.encoder.as_ref()).is_some_and(|encoder| encoder.has_refused(picture))
    }
}
