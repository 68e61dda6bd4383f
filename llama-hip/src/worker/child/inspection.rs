//! The requests that need only a model's vocabulary or template.

use super::loaded::Loaded;
use crate::worker::error::RequestError;
use crate::worker::{ChatRequest, Inspected, Inspection, Report, Tokenization};
use crate::{Cancel, Model, Token};

/// A token's id is shorter than its text can be, so a request's size does not bound its answer's.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub fn count_tokens(
    loaded: &Loaded,
    chat: ChatRequest,
    cancel: &Cancel,
) -> Result<Report, RequestError> {
    let options = loaded.chat_options(chat.options, cancel);
    Ok(Report::TokenCount(
        loaded.model.count_tokens(&chat.messages, &options)?,
    ))
}

pub fn inspect(
    loaded: &Loaded,
    inspection: Inspection,
    cancel: &Cancel,
) -> Result<Inspected, RequestError> {
    let model = &loaded.model;
    let text = match inspection {
        Inspection::Tokenize(request) => return tokenize(model, &request),
        Inspection::Detokenize(tokens) => detokenize(model, &tokens)?,
        Inspection::ApplyTemplate {
            chat,
            add_generation_prompt,
        } => {
            let options = loaded.chat_options(chat.options, cancel);
            model.apply_template(&chat.messages, &options, add_generation_prompt)?
        }
    };
    Ok(Inspected {
        text,
        ..Inspected::default()
    })
}

fn tokenize(model: &Model, request: &Tokenization) -> Result<Inspected, RequestError> {
    let mut tokens = match request.parse_special {
        Some(false) => model.tokenize(&request.content)?,
        _ => model.tokenize_markup(&request.content)?,
    };
    if request.add_special {
        let (first, last) = model.special_tokens();
        tokens = first.into_iter().chain(tokens).chain(last).collect();
    }
    let mut inspected = Inspected {
        tokens,
        ..Inspected::default()
    };
    if request.with_pieces {
        for &token in &inspected.tokens {
            inspected
                .spellings
                .insert(token, model.token_bytes(token)?.into());
        }
    }
    Ok(inspected)
}

fn detokenize(model: &Model, tokens: &[Token]) -> Result<String, RequestError> {
    let lengths = tokens
        .iter()
        .map(|&token| model.token_bytes(token).map(<[u8]>::len));
    if lengths.sum::<crate::Result<usize>>()? > MAX_TEXT_BYTES {
        let cause = format!("their text is longer than {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(RequestError::invalid("tokens", cause, "send them in parts"));
    }
    Ok(model.detokenize(tokens)?)
}
