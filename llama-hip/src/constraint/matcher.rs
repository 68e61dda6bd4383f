//! Compiles a constraint for one model, and follows it through one generation.

use std::sync::Arc;

use llama_hip_schema::on_deep_stack;

use super::gbnf;
#[cfg(feature = "json")]
use super::guided;
use super::spec::{Compiled, Constraint};
use crate::native::{self, Budget, Grammar};
use crate::sample::Sampler;
use crate::text::Tokenizer;
use crate::{Error, Result, Token};

pub(crate) struct Compiler {
    model: Arc<native::Model>,
    #[cfg(feature = "json")]
    guidance: guided::Guidance,
}

impl Compiler {
    #[cfg_attr(not(feature = "json"), expect(unused_variables))]
    pub(crate) fn new(model: &Arc<native::Model>, tokenizer: &Arc<Tokenizer>) -> Self {
        Self {
            model: Arc::clone(model),
            #[cfg(feature = "json")]
            guidance: guided::Guidance::new(tokenizer),
        }
    }

    pub(crate) fn start(&self, constraint: &Constraint, budget: &Budget<'_>) -> Result<Matcher> {
        let compiled = constraint.compiled()?;
        let compile = || match compiled {
            Compiled::Gbnf(grammar) => Grammar::new(&self.model, grammar)
                .map(Matcher::Gbnf)
                .map_err(Error::constraint),
            #[cfg(feature = "json")]
            Compiled::Guided(grammar, _) => Ok(Matcher::Guided(Box::new(
                self.guidance.start(grammar.clone())?,
            ))),
        };
        on_deep_stack(|| budget.spend("the constraint", compile))
    }
}

/// A constraint's state within one generation.
pub(crate) enum Matcher {
    Gbnf(Grammar),
    #[cfg(feature = "json")]
    Guided(Box<guided::Guided>),
}

impl Matcher {
    /// Does what `pick` can do without logits, while the GPU computes them.
    pub(crate) fn look_ahead(&mut self) {
        #[cfg(feature = "json")]
        if let Self::Guided(guided) = self {
            guided.look_ahead();
        }
    }

    /// Samples an allowed token, and advances over it.
    pub(crate) fn pick(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<Token> {
        match self {
            Self::Gbnf(grammar) => gbnf::pick(grammar, logits, sampler),
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.pick(logits, sampler),
        }
    }

    /// Advances over `token` if it can come next, and says whether it did.
    pub(super) fn try_accept(&mut self, token: Token) -> Result<bool> {
        match self {
            Self::Gbnf(grammar) => grammar.try_accept(token).map_err(Error::constraint),
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.try_accept(token),
        }
    }

    /// Advances over up to `limit` tokens to which there is no alternative.
    #[cfg_attr(not(feature = "json"), expect(unused_variables))]
    pub(crate) fn take_forced(&mut self, limit: usize) -> Result<Vec<Token>> {
        match self {
            Self::Gbnf(_) => Ok(Vec::new()),
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.take_forced(limit),
        }
    }

    /// Whether it is known that nothing more can follow.
    pub(crate) fn is_complete(&self) -> bool {
        match self {
            Self::Gbnf(_) => false,
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.is_complete(),
        }
    }
}
