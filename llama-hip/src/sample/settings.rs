//! The settings of sampling.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Error, ModelInfo, Result};

const MAX_PENALTY_WINDOW: usize = 1 << 16;
const TEMPERATURES: RangeInclusive<f32> = 0.0..=100.0;
const SHARES: RangeInclusive<f32> = 0.0..=1.0;
const FACTORS: RangeInclusive<f32> = 0.01..=100.0;
const PENALTIES: RangeInclusive<f32> = -100.0..=100.0;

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
    /// What the model's makers recommend, and otherwise the defaults. A value out of range is passed over.
    pub(crate) fn recommended(info: &ModelInfo) -> Self {
        fn within(value: Option<f32>, range: RangeInclusive<f32>) -> Option<f32> {
            value.filter(|value| range.contains(value))
        }
        let own = info.defaults();
        let sound = Overrides {
            temperature: within(own.temperature, TEMPERATURES),
            top_k: own.top_k,
            top_p: within(own.top_p, SHARES),
            min_p: within(own.min_p, SHARES),
            repeat_penalty: within(own.repeat_penalty, FACTORS),
            frequency_penalty: within(own.frequency_penalty, PENALTIES),
            presence_penalty: within(own.presence_penalty, PENALTIES),
            penalty_window: (own.penalty_window).map(|tokens| tokens.min(MAX_PENALTY_WINDOW)),
            seed: own.seed,
        };
        sound.over(Self::default())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        Error::check_range("temperature", self.temperature, TEMPERATURES)?;
        Error::check_range("top_p", self.top_p, SHARES)?;
        Error::check_range("min_p", self.min_p, SHARES)?;
        Error::check_range("repeat_penalty", self.repeat_penalty, FACTORS)?;
        Error::check_range("frequency_penalty", self.frequency_penalty, PENALTIES)?;
        Error::check_range("presence_penalty", self.presence_penalty, PENALTIES)?;
        Error::check_range(
            "penalty_window",
            self.penalty_window,
            0..=MAX_PENALTY_WINDOW,
        )
    }
}

/// What the caller has set. The rest is the model's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overrides {
    pub(crate) temperature: Option<f32>,
    pub(crate) top_k: Option<usize>,
    pub(crate) top_p: Option<f32>,
    pub(crate) min_p: Option<f32>,
    pub(crate) repeat_penalty: Option<f32>,
    pub(crate) frequency_penalty: Option<f32>,
    pub(crate) presence_penalty: Option<f32>,
    pub(crate) penalty_window: Option<usize>,
    pub(crate) seed: Option<u64>,
}

impl Overrides {
    /// These, and `base` where they say nothing.
    #[cfg(feature = "worker")]
    pub(crate) fn or(self, base: Self) -> Self {
        Self {
            temperature: self.temperature.or(base.temperature),
            top_k: self.top_k.or(base.top_k),
            top_p: self.top_p.or(base.top_p),
            min_p: self.min_p.or(base.min_p),
            repeat_penalty: self.repeat_penalty.or(base.repeat_penalty),
            frequency_penalty: self.frequency_penalty.or(base.frequency_penalty),
            presence_penalty: self.presence_penalty.or(base.presence_penalty),
            penalty_window: self.penalty_window.or(base.penalty_window),
            seed: self.seed.or(base.seed),
        }
    }

    pub(crate) fn over(self, base: Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(base.temperature),
            top_k: self.top_k.unwrap_or(base.top_k),
            top_p: self.top_p.unwrap_or(base.top_p),
            min_p: self.min_p.unwrap_or(base.min_p),
            repeat_penalty: self.repeat_penalty.unwrap_or(base.repeat_penalty),
            frequency_penalty: self.frequency_penalty.unwrap_or(base.frequency_penalty),
            presence_penalty: self.presence_penalty.unwrap_or(base.presence_penalty),
            penalty_window: self.penalty_window.unwrap_or(base.penalty_window),
            seed: self.seed.or(base.seed),
        }
    }
}
