//! Chooses the next token straight from the logits.
//!
//! The steps and their order are llama.cpp's (penalties, top-k, top-p, min-p, temperature), and so
//! is the resulting distribution. Unlike its chain, this makes no candidate for each token of the
//! vocabulary, sorts at most `top_k` of them, and allocates only on the first token.

mod kernels;
mod logprobs;
mod penalties;
mod rng;
mod settings;
#[cfg(test)]
mod tests;

use self::kernels::Candidate;
pub use self::logprobs::TokenLogprobs;
pub(crate) use self::logprobs::{Distribution, likeliest};
use self::penalties::Penalties;
pub(crate) use self::rng::Rng;
pub(crate) use self::settings::{Overrides, Sampling};
use crate::Token;

/// Below this, the best token has all of the probability that an `f32` can show.
const GREEDY_TEMPERATURE: f32 = 1e-6;
/// Logits are summed in blocks, so that a draw scans only the sums and one block.
const BLOCK: usize = 512;

pub(crate) struct Sampler {
    settings: Sampling,
    penalties: Penalties,
    rng: Rng,
    candidates: Vec<Candidate>,
    block_weights: Vec<f32>,
}

impl Sampler {
    pub(crate) fn new(settings: Sampling, prompt: &[Token]) -> Self {
        Self {
            settings,
            penalties: Penalties::new(&settings, prompt),
            rng: Rng::new(settings.seed),
            candidates: Vec::new(),
            block_weights: Vec::new(),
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
            _ => self.pick_among_all(logits),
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
            .map(|candidate| ((candidate.logit - best.logit) / temperature).exp());
        let target = self.rng.uniform() * weights.clone().map(f64::from).sum::<f64>();
        Some(kept[locate(weights, target)?.0].token)
    }

    /// Top-p without a sort: draws from the whole vocabulary, and keeps the draw if the better tokens
    /// hold less than `top_p`. A miss rules out that token and all worse ones, so rounds are few.
    fn pick_among_all(&mut self, logits: &[f32]) -> Option<Token> {
        let best = Some(kernels::maximum(logits)).filter(|best| best.is_finite())?;
        let Sampling {
            temperature,
            top_p,
            min_p,
            ..
        } = self.settings;
        let scale = temperature.recip();
        let mut floor = (best + min_p.ln()).max(f32::MIN);
        loop {
            self.block_weights.clear();
            self.block_weights.extend(
                logits
                    .chunks(BLOCK)
                    .map(|block| kernels::weigh(block, best, scale, floor).from_floor),
            );
            let total: f64 = self.block_weights.iter().copied().map(f64::from).sum();
            let (block, rest) = locate(
                self.block_weights.iter().copied(),
                self.rng.uniform() * total,
            )?;
            let weights = logits[block * BLOCK..].iter().take(BLOCK).map(|&logit| {
                if logit >= floor {
                    kernels::exp((logit - best) * scale)
                } else {
                    0.0
                }
            });
            let token = block * BLOCK + locate(weights, rest)?.0;

            if top_p >= 1.0 || logits[token] == best {
                return Some(token as Token);
            }
            floor = logits[token].next_up();
            if holds_less_than(top_p, logits, best, floor) {
                return Some(token as Token);
            }
        }
    }
}

/// Whether the logits from `floor` on hold less than `share` of the probability. Rough weights
/// settle that unless it is close.
fn holds_less_than(share: f32, logits: &[f32], best: f32, floor: f32) -> bool {
    let rough = kernels::weigh_roughly(logits, best, floor);
    let (held, allowed) = (
        (1.0 - share) * rough.from_floor,
        share * (rough.all - rough.from_floor),
    );
    if held.max(allowed) > held.min(allowed) * kernels::ROUGHNESS {
        return held < allowed;
    }
    let mass = kernels::weigh(logits, best, 1.0, floor);
    mass.from_floor < share * mass.all
}

/// The index at which the running sum of `weights` passes `target`, and what was left of it there.
/// Rounding can leave the sum short; that gives the last index with any weight.
fn locate(weights: impl Iterator<Item = f32>, mut target: f64) -> Option<(usize, f64)> {
    let mut found = None;
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        found = Some((index, target));
        target -= f64::from(weight);
        if target < 0.0 {
            break;
        }
    }
    found
}
