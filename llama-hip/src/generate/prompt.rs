//! What a generation starts from.

use std::borrow::Cow;

use super::{Job, Reader, Rules};
use crate::constraint::Framed;
use crate::native::Budget;
pub(crate) use crate::text::check_length;
use crate::{Error, GenerateOptions, Model, Result, Token};

/// The start of a completion: plain text, or tokens.
///
/// Text gets the model's opening token, if it has one, and never yields another control token.
/// Tokens are used exactly as they are; see [`Model::tokenize_markup`].
#[derive(Clone, Debug)]
pub struct Prompt<'a>(Input<'a>);

#[derive(Clone, Debug)]
enum Input<'a> {
    Text(Cow<'a, str>),
    Markup(Cow<'a, str>),
    Tokens(Cow<'a, [Token]>),
    Gap([Cow<'a, str>; 2]),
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
pub(crate) struct Prepared {
    pub(crate) job: Job,
    pub(crate) reader: Reader,
}

impl<'a> Prompt<'a> {
    /// Trusted text, in which a spelling such as `<|im_start|>` is that control token.
    pub fn markup(text: impl Into<Cow<'a, str>>) -> Self {
        Self(Input::Markup(text.into()))
    }

    /// Asks for the text between `before` and `after`, of a model that was trained to fill in the middle.
    pub fn infill(before: impl Into<Cow<'a, str>>, after: impl Into<Cow<'a, str>>) -> Self {
        Self(Input::Gap([before.into(), after.into()]))
    }

    #[cfg(feature = "engine")]
    pub(crate) fn into_owned(self) -> Prompt<'static> {
        match self.0 {
            Input::Text(text) => text.into_owned().into(),
            Input::Markup(text) => Prompt::markup(text.into_owned()),
            Input::Tokens(tokens) => tokens.into_owned().into(),
            Input::Gap([before, after]) => Prompt::infill(before.into_owned(), after.into_owned()),
        }
    }

    /// Tokens that are in the vocabulary, and fit a context of `limit`.
    pub(crate) fn into_tokens(self, model: &Model, limit: usize) -> Result<Vec<Token>> {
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
            Input::Gap(texts) => {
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
        model: &Model,
        options: &GenerateOptions,
        limit: usize,
    ) -> Result<Prepared> {
        let tokens = self.into_tokens(model, limit)?;
        let rules = match &options.constraint {
            Some(constraint) => {
                let budget = Budget::to_prepare(options.cancel.as_ref());
                let answer = model.constraints().start(constraint, &budget)?;
                Rules::Constrained(Box::new(Framed::bare(model.tokenizer(), answer)))
            }
            None => Rules::Free,
        };
        Ok(Prepared {
            job: Job::new(model, tokens.clone(), options, rules, limit)?,
            reader: Reader::new(tokens, options.constraint.as_ref(), None),
        })
    }
}
