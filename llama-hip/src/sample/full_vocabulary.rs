//! Drawing from a whole vocabulary, with top-p and min-p, in about one pass and with no sort.
//!
//! Logits from a GPU are in no cache, and reading them takes longer than rough arithmetic on them.
//! So that one pass sums rough weights by blocks, and exact ones are computed only where it matters.

use super::kernels::{self, ROUGHNESS};
use super::{Rng, Sampling};
use crate::Token;

/// A draw scans only the blocks' sums and one block.
const BLOCK: usize = 512;
/// With this, no rough weight is less than the exact one.
const MARGIN: f64 = 1.001;

/// Its sums are of weights against `anchor`, and may be up to [`ROUGHNESS`] times too much.
struct Block {
    best: f32,
    anchor: f32,
    probability: f64,
    /// At the temperature.
    weight: f64,
}

#[derive(Default)]
pub(super) struct FullVocabulary {
    blocks: Vec<Block>,
}

impl FullVocabulary {
    /// Keeps a draw if the better tokens hold less than `top_p`. A miss rules out that token and all
    /// worse ones, so rounds are few.
    pub(super) fn pick(
        &mut self,
        logits: &[f32],
        settings: &Sampling,
        rng: &mut Rng,
    ) -> Option<Token> {
        let scale = settings.temperature.recip();
        let best = self.survey(logits, scale)?;
        let mut floor = (best + settings.min_p.ln()).max(f32::MIN);
        loop {
            if floor > f32::MIN {
                for (block, logits) in self.blocks.iter_mut().zip(logits.chunks(BLOCK)) {
                    let weigh = || kernels::weigh(logits, best, scale, floor).from_floor;
                    block.weight = (block.best >= floor).then(weigh).map_or(0.0, f64::from);
                }
            }
            let weight = |&logit: &f32| match logit >= floor {
                true => kernels::exp((logit - best) * scale).into(),
                false => 0.0,
            };
            let token = self.draw(logits, weight, rng);
            if settings.top_p >= 1.0 || logits[token] == best {
                return Some(token as Token);
            }
            floor = logits[token].next_up();
            if self.holds_less_than(settings.top_p, logits, best, floor) {
                return Some(token as Token);
            }
        }
    }

    /// Fills the blocks, and gives the best logit, which is then their anchor, if that is finite.
    fn survey(&mut self, logits: &[f32], scale: f32) -> Option<f32> {
        let mut best = f32::NEG_INFINITY;
        self.blocks.clear();
        self.blocks.extend(logits.chunks(BLOCK).map(|logits| {
            let mut found = kernels::survey(logits, best, scale);
            if found.best > best {
                best = found.best;
                found = kernels::survey(logits, best, scale);
            }
            Block {
                best: found.best,
                anchor: best,
                probability: found.probability.into(),
                weight: found.weight.into(),
            }
        }));
        for block in &mut self.blocks {
            let drop = std::mem::replace(&mut block.anchor, best) - best;
            block.probability *= f64::from(kernels::exp(drop));
            block.weight *= f64::from(kernels::exp(drop * scale)) * MARGIN;
        }
        best.is_finite().then_some(best)
    }

    /// A draw that lands in what a block's sum has too much is made again, which makes it exact.
    fn draw(&self, logits: &[f32], weight: impl Fn(&f32) -> f64, rng: &mut Rng) -> usize {
        let sums = self.blocks.iter().map(|block| block.weight);
        let total: f64 = sums.clone().sum();
        loop {
            if let Some((block, rest)) = locate(sums.clone(), rng.uniform() * total)
                && let Some((index, _)) = locate(
                    logits[block * BLOCK..].iter().take(BLOCK).map(&weight),
                    rest,
                )
            {
                return block * BLOCK + index;
            }
        }
    }

    /// Whether the logits from `floor` on hold less than `share` of the probability. Rough weights
    /// settle that unless it is close, and mostly those of the blocks that lie wholly below.
    fn holds_less_than(&self, share: f32, logits: &[f32], best: f32, floor: f32) -> bool {
        let total: f64 = self.blocks.iter().map(|block| block.probability).sum();
        let outside = f64::from(1.0 - share) * total;
        let blocks = || self.blocks.iter().zip(logits.chunks(BLOCK));
        let wholly = blocks().filter(|(block, _)| block.best < floor);
        let partly = blocks().filter(|(block, _)| block.best >= floor);
        let parts = (wholly.map(|(block, _)| block.probability)).chain(
            partly.map(|(_, logits)| kernels::weigh_roughly_below(logits, best, floor).into()),
        );
        let mut below = 0.0;
        for part in parts {
            below += part;
            if below > outside * f64::from(ROUGHNESS) {
                return true;
            }
        }
        below * f64::from(ROUGHNESS) >= outside && {
            let mass = kernels::weigh(logits, best, 1.0, floor);
            mass.from_floor < share * mass.all
        }
    }

    #[cfg(test)]
    pub(super) fn capacity(&self) -> usize {
        self.blocks.capacity()
    }
}

/// The index at which the running sum of `weights` passes `target`, and what was left of it there.
pub(super) fn locate(weights: impl Iterator<Item = f64>, mut target: f64) -> Option<(usize, f64)> {
    for (index, weight) in weights.enumerate() {
        if target < weight {
            return Some((index, target));
        }
        target -= weight;
    }
    None
}
