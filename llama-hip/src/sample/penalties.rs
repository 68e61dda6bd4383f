//! Repetition, frequency and presence penalties, which touch only the recent tokens' logits.

use std::collections::{HashMap, VecDeque};

use super::Sampling;
use crate::Token;

pub(super) struct Penalties {
    window: usize,
    recent: VecDeque<Token>,
    counts: HashMap<Token, u32>,
}

impl Penalties {
    pub(super) fn new(settings: &Sampling, prompt: &[Token]) -> Self {
        let neutral = (
            settings.repeat_penalty,
            settings.frequency_penalty,
            settings.presence_penalty,
        ) == (1.0, 0.0, 0.0);
        let window = if neutral { 0 } else { settings.penalty_window };
        // Twice the window lets the map reuse the places of removed tokens without growing. `apply`
        // walks every place, so a window of the whole text grows with that text.
        let room = window.min(1024);
        let mut penalties = Self {
            window,
            recent: VecDeque::with_capacity(room + 1),
            counts: HashMap::with_capacity(2 * room + 2),
        };
        for &token in &prompt[prompt.len().saturating_sub(window)..] {
            penalties.record(token);
        }
        penalties
    }

    pub(super) fn record(&mut self, token: Token) {
        self.recent.push_back(token);
        *self.counts.entry(token).or_default() += 1;
        if self.recent.len() > self.window
            && let Some(oldest) = self.recent.pop_front()
            && let Some(count) = self.counts.get_mut(&oldest)
        {
            *count -= 1;
            if *count == 0 {
                self.counts.remove(&oldest);
            }
        }
    }

    pub(super) fn apply(&self, settings: &Sampling, logits: &mut [f32]) {
        for (&token, &count) in &self.counts {
            if let Some(logit) = logits.get_mut(token as usize) {
                // Dividing a negative logit would make the token likelier.
                *logit = if *logit <= 0.0 {
                    *logit * settings.repeat_penalty
                } else {
                    *logit / settings.repeat_penalty
                };
                *logit -= count as f32 * settings.frequency_penalty + settings.presence_penalty;
            }
        }
    }
}
