//! The settings of a generation that need the model's vocabulary.

use std::collections::BTreeMap;

use crate::generate::TokenOrMarkup;
use crate::worker::error::RequestError;
use crate::worker::request::GenerationSettings;
use crate::{Builder, GenerateOptions, Model, Token};

pub fn resolve(
    settings: GenerationSettings,
    model: &Model,
) -> Result<GenerateOptions, RequestError> {
    if let Some(constraint) = &settings.options.constraint {
        constraint.compiled()?;
    }
    let biases = biases(&settings.logit_bias, model)?;
    Ok((settings.options)
        .with(stops(&settings.stop_tokens, model)?, GenerateOptions::stop)
        .with(biases, |options, (token, bias)| {
            options.logit_bias(token, bias)
        }))
}

/// One for each token, however often it is named.
fn biases(
    named: &[(TokenOrMarkup, Option<f32>)],
    model: &Model,
) -> crate::Result<BTreeMap<Token, f32>> {
    let mut sums = BTreeMap::<Token, f32>::new();
    for (piece, bias) in named {
        for token in piece.tokens(&model.local()?)? {
            let sum = sums.entry(token).or_default();
            *sum = match bias {
                Some(bias) if sum.is_finite() => (*sum + bias).clamp(-100.0, 100.0),
                _ => f32::NEG_INFINITY,
            };
        }
    }
    Ok(sums)
}

/// A control token's spelling stops a reply at that token. A word's would also stop it amid others.
fn stops(tokens: &[Token], model: &Model) -> Result<Vec<String>, RequestError> {
    let spelling = |&token: &Token| {
        let text = model.detokenize(&[token])?;
        if model.tokenize_markup(&text)? != model.tokenize(&text)? {
            return Ok(text);
        }
        let cause = format!("token {token} is the text {text:?}");
        Err(RequestError::invalid(
            "stop_token_ids",
            cause,
            "send that text in `stop`",
        ))
    };
    tokens.iter().map(spelling).collect()
}
