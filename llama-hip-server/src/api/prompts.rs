//! A completion's `prompt`, as the clients of OpenAI and llama-server send it.
//!
//! The client has laid its text out for the model, so a control token's spelling is that token.

use llama_hip::Token;
use llama_hip::worker::{Input, TokenOrMarkup};
use serde::Deserialize;

use crate::error::ApiError;

/// Texts among token ids are tokenized before any context bounds them.
const MAX_PIECE_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a string, an array of token ids, or an array of either"
)]
pub enum Prompts {
    Tokens(Vec<Token>),
    Many(Vec<Prompt>),
    One(Prompt),
}

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Prompt {
    Text(String),
    Tokens(Vec<Token>),
    Mixed(Vec<TokenOrMarkup>),
    Wrapped { prompt_string: String },
}

impl Prompts {
    pub fn into_input(self) -> Result<Input, ApiError> {
        Ok(match self {
            Self::Tokens(tokens) => Input::Prompt(tokens.into()),
            Self::One(prompt) => Input::Prompt(prompt.try_into()?),
            Self::Many(prompts) => {
                let prompts = prompts.into_iter().map(TryInto::try_into);
                Input::Prompts(prompts.collect::<Result<_, _>>()?)
            }
        })
    }

    pub fn is_mixed(&self) -> bool {
        matches!(self, Self::One(Prompt::Mixed(_)))
    }

    /// The text, if it is one prompt of nothing else.
    pub fn into_text(self) -> Option<String> {
        let only = match self {
            Self::Tokens(_) => None,
            Self::One(prompt) => Some(prompt),
            Self::Many(mut prompts) => prompts.pop().filter(|_| prompts.is_empty()),
        };
        match only? {
            Prompt::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl TryFrom<Prompt> for llama_hip::Prompt<'static> {
    type Error = ApiError;

    fn try_from(prompt: Prompt) -> Result<Self, ApiError> {
        Ok(match prompt {
            Prompt::Text(text)
            | Prompt::Wrapped {
                prompt_string: text,
            } => Self::markup(text),
            Prompt::Tokens(tokens) => tokens.into(),
            Prompt::Mixed(pieces) => {
                check_texts("prompt", &pieces)?;
                Self::mixed(pieces)
            }
        })
    }
}

pub fn check_texts<'a>(
    field: &str,
    pieces: impl IntoIterator<Item = &'a TokenOrMarkup>,
) -> Result<(), ApiError> {
    let length = |piece: &TokenOrMarkup| match piece {
        TokenOrMarkup::Token(_) => 0,
        TokenOrMarkup::Markup(text) => text.len(),
    };
    if pieces.into_iter().map(length).sum::<usize>() <= MAX_PIECE_BYTES {
        return Ok(());
    }
    let cause = format!("its texts have more than {} KiB", MAX_PIECE_BYTES >> 10);
    Err(ApiError::invalid(
        field,
        cause,
        "send token ids; /tokenize gives them",
    ))
}
