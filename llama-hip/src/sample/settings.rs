//! The settings of sampling.

use crate::{Error, Result};

const MAX_PENALTY_WINDOW: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sampling {
    pub(crate) temperature: f32,
    pub(crate) top_k: usize,
    pub(crate) top_p: f32,
    pub(crate) min_p: f32,
    pub(crate) repeat_penalty: f32,
    pub(crate) frequency_penalty: f32,
    pub(crate) presence_penalty: f32,
    pub(crate) penalty_window: usize,
    pub(crate) seed: Option<u64>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            temperature: 0.8,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.05,
            repeat_penalty: 1.0,
            frequency_penalty: 0.0,
            presence_penalty: 0.0,
            penalty_window: 64,
            seed: None,
        }
    }
}

impl Sampling {
    pub(crate) fn validate(&self) -> Result<()> {
        Error::check_range("temperature", self.temperature, 0.0..=100.0)?;
        Error::check_range("top_p", self.top_p, 0.0..=1.0)?;
        Error::check_range("min_p", self.min_p, 0.0..=1.0)?;
        Error::check_range("repeat_penalty", self.repeat_penalty, 0.01..=100.0)?;
        Error::check_range("frequency_penalty", self.frequency_penalty, -100.0..=100.0)?;
        Error::check_range("presence_penalty", self.presence_penalty, -100.0..=100.0)?;
        Error::check_range(
            "penalty_window",
            self.penalty_window,
            0..=MAX_PENALTY_WINDOW,
        )
    }
}
