//! Log-probabilities under the model's own distribution.

use super::kernels;
use crate::Token;

/// How likely the model found a token, before any penalty, constraint or temperature.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct TokenLogprobs {
    /// The token.
    pub token: Token,
    /// The natural logarithm of its probability.
    pub logprob: f32,
    /// The likeliest tokens at its position, best first, with their log-probabilities.
    pub top: Vec<(Token, f32)>,
}

/// The best token, and its probability.
pub(crate) fn likeliest(logits: &[f32]) -> Option<(Token, f32)> {
    let token = greedy(logits)?;
    let best = logits[token as usize];
    Some((token, kernels::weigh(logits, best, 1.0, best).all.recip()))
}

/// That token alone.
pub(crate) fn greedy(logits: &[f32]) -> Option<Token> {
    let mut best = Vec::new();
    kernels::top_k(logits, 1, &mut best);
    Some(best.pop().filter(|best| best.logit.is_finite())?.token)
}

/// A copy of the logits, taken before sampling changes them.
pub(crate) struct Distribution {
    logits: Vec<f32>,
    alternatives: usize,
}

impl Distribution {
    pub(crate) fn new(alternatives: usize) -> Self {
        Self {
            logits: Vec::new(),
            alternatives,
        }
    }

    pub(crate) fn record(&mut self, logits: &[f32]) {
        logits.clone_into(&mut self.logits);
    }

    /// `token` must have been picked from the recorded logits.
    pub(crate) fn describe(&self, token: Token) -> TokenLogprobs {
        TokenLogprobs::of(token, &self.logits, self.alternatives)
    }
}

impl TokenLogprobs {
    /// `token` must have a logit.
    pub(crate) fn of(token: Token, logits: &[f32], alternatives: usize) -> Self {
        let best = kernels::maximum(logits);
        let log_total = best + kernels::weigh(logits, best, 1.0, best).all.ln();
        // JSON has no infinity. A NaN stays one.
        let logprob = |logit: f32| (logit - log_total).clamp(f32::MIN, f32::MAX);
        let mut top = Vec::new();
        kernels::top_k(logits, alternatives, &mut top);
        Self {
            token,
            logprob: logprob(logits[token as usize]),
            top: top
                .iter()
                .map(|candidate| (candidate.token, logprob(candidate.logit)))
                .collect(),
        }
    }
}
