//! Chooses the next token straight from the logits.
//!
//! The steps and their order are llama.cpp's (penalties, top-k, top-p, min-p, temperature), and so
//! is the resulting distribution. Unlike its chain, this makes no candidate for each token of the
//! vocabulary, sorts at most `top_k` of them, and allocates only on the first token.

mod dry;
mod full_vocabulary;
mod kernels;
mod logprobs;
mod penalties;
mod rng;
mod settings;
#[cfg(test)]
mod tests;

pub(crate) use self::dry::{Dry, DrySettings};
use self::full_vocabulary::{FullVocabulary, locate};
use self::kernels::Candidate;
pub use self::logprobs::TokenLogprobs;
pub(crate) use self::logprobs::{Distribution, greedy, likeliest};
use self::penalties::Penalties;
pub(crate) use self::rng::Rng;
pub(crate) use self::settings::{Overrides, Sampling};
use crate::Token;

/// Below this, the best token has all of the probability that an `f32` can show.
const GREEDY_TEMPERATURE: f32 = 1e-6;

pub(crate) struct Sampler {
    settings: Sampling,
    penalties: Penalties,
    rng: Rng,
    candidates: Vec<Candidate>,
    whole: FullVocabulary,
}

impl Sampler {
    pub(crate) fn new(settings: Sampling, prompt: &[Token]) -> Self {
        Self {
            settings,
            penalties: Penalties::new(&settings, prompt),
            rng: Rng::new(settings.seed),
            candidates: Vec::new(),
            whole: FullVocabulary::default(),
        }
    }

    /// Call once for each set of logits, before `pick`.
    pub(crate) fn penalise(&self, logits: &mut [f32]) {
        self.penalties.apply(&self.settings, logits);
    }

    pub(crate) fn accept(&mut self, token: Token) {
        self.penalties.record(token);
    }

    /// `None` if the best logit is not a finite number.
    pub(crate) fn pick(&mut self, logits: &[f32]) -> Option<Token> {
        match self.settings.top_k {
            _ if self.settings.temperature < GREEDY_TEMPERATURE => self.pick_among_best(logits, 1),
            k if (1..logits.len()).contains(&k) => self.pick_among_best(logits, k),
            _ => self.whole.pick(logits, &self.settings, &mut self.rng),
        }
    }

    fn pick_among_best(&mut self, logits: &[f32], k: usize) -> Option<Token> {
        kernels::top_k(logits, k, &mut self.candidates);
        let best = *self
            .candidates
            .first()
            .filter(|best| best.logit.is_finite())?;
        let Sampling {
            temperature,
            top_p,
            min_p,
            ..
        } = self.settings;

        let probability = |candidate: &Candidate| (candidate.logit - best.logit).exp();
        let nucleus = if top_p < 1.0 {
            top_p * self.candidates.iter().map(probability).sum::<f32>()
        } else {
            f32::INFINITY
        };
        let mut better = 0.0;
        let kept = self
            .candidates
            .iter()
            .map(probability)
            .take_while(|&probability| {
                let inside = better < nucleus && probability >= min_p;
                better += probability;
                inside
            });
        let kept = &self.candidates[..kept.count()];
        if kept.len() <= 1 {
            return Some(best.token);
        }

        let weights = kept
            .iter()
            .map(|candidate| f64::from(((candidate.logit - best.logit) / temperature).exp()));
        let target = self.rng.uniform() * weights.clone().sum::<f64>();
        // Rounding can leave the sum short.
        Some(
            locate(weights, target)
                .map_or(best, |(index, _)| kept[index])
                .token,
        )
    }
}
