//! What a generation starts from.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Job, OutputProcessor, TokenConstraint};
use crate::constraint::ReplyConstraint;
use crate::model::LocalModel;
use crate::native::Budget;
pub(crate) use crate::text::check_length;
use crate::{Error, GenerateOptions, Result, Token};

/// The start of a completion: plain text, or tokens.
///
/// Text gets the model's opening token, if it has one, and never yields another control token.
/// Tokens are used exactly as they are; see [`Model::tokenize_markup`](crate::Model::tokenize_markup).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt<'a>(Input<'a>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input<'a> {
    Text(Cow<'a, str>),
    Markup(Cow<'a, str>),
    Tokens(Cow<'a, [Token]>),
    Infill([Cow<'a, str>; 2]),
    Mixed(Vec<TokenOrMarkup>),
}

/// A token, or trusted text in which a spelling such as `<|im_start|>` is that control token.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "internal")]
pub enum TokenOrMarkup {
    Token(Token),
    Markup(String),
}

impl TokenOrMarkup {
    pub(crate) fn tokens(&self, model: &LocalModel) -> Result<Vec<Token>> {
        match self {
            Self::Token(token) => Ok(vec![*token]),
            Self::Markup(text) => model.tokenizer().encode_markup(text),
        }
    }
}

macro_rules! prompt_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Prompt<'a> {
            fn from(input: $source) -> Self {
                Self(Input::$variant(input.into()))
            }
        }
    )*};
}

prompt_from!(&'a str => Text, &'a String => Text, String => Text);
prompt_from!(&'a [Token] => Tokens, &'a Vec<Token> => Tokens, Vec<Token> => Tokens);

/// The two halves of a generation that is ready to start.
pub(crate) struct PreparedJob {
    pub(crate) job: Job,
    pub(crate) reader: OutputProcessor,
}

impl<'a> Prompt<'a> {
    /// Trusted text, in which a spelling such as `<|im_start|>` is that control token.
    pub fn markup(text: impl Into<Cow<'a, str>>) -> Self {
        Self(Input::Markup(text.into()))
    }

    /// Asks for the text between `before` and `after`, of a model that was trained to fill in the middle.
    pub fn infill(before: impl Into<Cow<'a, str>>, after: impl Into<Cow<'a, str>>) -> Self {
        Self(Input::Infill([before.into(), after.into()]))
    }

    /// As in llama-server, it gets the opening token only if it starts with text.
    #[doc(hidden)]
    pub fn mixed(parts: Vec<TokenOrMarkup>) -> Self {
        Self(Input::Mixed(parts))
    }

    #[cfg(feature = "engine")]
    pub(crate) fn into_owned(self) -> Prompt<'static> {
        match self.0 {
            Input::Text(text) => text.into_owned().into(),
            Input::Markup(text) => Prompt::markup(text.into_owned()),
            Input::Tokens(tokens) => tokens.into_owned().into(),
            Input::Mixed(parts) => Prompt::mixed(parts),
            Input::Infill([before, after]) => {
                Prompt::infill(before.into_owned(), after.into_owned())
            }
        }
    }

    /// `None` unless it is one text.
    #[cfg(feature = "worker")]
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.0 {
            Input::Text(text) | Input::Markup(text) => Some(text),
            Input::Tokens(_) | Input::Infill(_) | Input::Mixed(_) => None,
        }
    }

    /// Tokens that are in the vocabulary, and fit a context of `limit`.
    pub(crate) fn into_tokens(self, model: &LocalModel, limit: usize) -> Result<Vec<Token>> {
        let tokenizer = model.tokenizer();
        let tokens = match self.0 {
            Input::Text(text) => {
                check_length(tokenizer.fewest_tokens(text.len()), limit)?;
                tokenizer.open(tokenizer.encode_start(&text, limit)?)
            }
            Input::Markup(text) => {
                check_length(tokenizer.fewest_tokens(text.len()), limit)?;
                tokenizer.open(tokenizer.encode_within(&text, limit)?)
            }
            Input::Tokens(tokens) => tokens.into_owned(),
            Input::Mixed(parts) => {
                let is_opened = matches!(parts.first(), Some(TokenOrMarkup::Markup(_)));
                let mut tokens = Vec::from_iter(model.special_tokens().0.filter(|_| is_opened));
                for part in &parts {
                    tokens.extend(part.tokens(model)?);
                }
                tokens
            }
            Input::Infill(texts) => {
                check_length(
                    tokenizer.fewest_tokens(texts[0].len() + texts[1].len()),
                    limit,
                )?;
                let [openers @ .., middle] =
                    model
                        .weights()
                        .native
                        .infill_tokens()
                        .ok_or(Error::Unsupported {
                            action: "fill in the middle: it has no tokens for that",
                            fix: "use a model that is trained for it, such as Qwen2.5-Coder",
                        })?;
                let mut tokens = Vec::new();
                for (opener, text) in openers.into_iter().zip(texts) {
                    tokens.push(opener);
                    tokenizer.append_within(&tokenizer.mark(&text), &mut tokens, limit)?;
                }
                tokens.push(middle);
                tokenizer.open(tokens)
            }
        };
        check_length(tokens.len(), limit)?;
        tokenizer.check(&tokens)?;
        Ok(tokens)
    }

    pub(crate) fn prepare(
        self,
        model: &LocalModel,
        options: &GenerateOptions,
        limit: usize,
    ) -> Result<PreparedJob> {
        let tokens = self.into_tokens(model, limit)?;
        let rules = match &options.constraint {
            Some(constraint) => {
                let budget = Budget::to_prepare(options.cancel.as_ref());
                let answer = model.constraints().start(constraint, &budget)?;
                TokenConstraint::Constrained(Box::new(ReplyConstraint::bare(
                    model.tokenizer(),
                    answer,
                )))
            }
            None => TokenConstraint::Free,
        };
        Ok(PreparedJob {
            job: Job::new(model, tokens.clone(), options, rules, limit)?,
            reader: OutputProcessor::new(tokens, options.constraint.as_ref(), None),
        })
    }
}
