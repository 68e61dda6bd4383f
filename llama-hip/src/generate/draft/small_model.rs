//! Drafts from a second model.

use crate::generate::cache::{Cache, Retention};
use crate::sample::likeliest;
use crate::{Model, Result, Token};

/// What follows a guess that is less sure than this is seldom reached.
const SURE: f32 = 0.5;

pub(super) struct SmallModel {
    cache: Cache,
    /// The most tokens that it sees.
    window: usize,
}

impl SmallModel {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let cache = Cache::new(model, model.plan().context, Retention::Nothing)?;
        let trained = model.info().context_length().unwrap_or(u32::MAX);
        Ok(Self {
            window: cache.limit().min(trained as usize),
            cache,
        })
    }

    /// Up to `length` tokens to follow `text`. Where it fails, there are fewer.
    pub(super) fn draft(&mut self, text: &[Token], length: usize) -> Vec<Token> {
        // The window moves by halves, since each move has it read again.
        let start =
            (text.len().saturating_sub(self.window)).next_multiple_of(self.window.div_ceil(2));
        let mut seen = text[start..].to_vec();
        let given = seen.len();
        while seen.len() < given + length
            && (1..=self.window).contains(&seen.len())
            && let Some((token, chance)) = self.cache.evaluate(0, &seen).ok().and_then(likeliest)
        {
            seen.push(token);
            if chance < SURE {
                break;
            }
        }
        seen.split_off(given)
    }
}
