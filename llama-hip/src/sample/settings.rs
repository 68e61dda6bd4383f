//! The settings of sampling.

use crate::{Error, MetadataValue, ModelInfo, Result};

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
    /// What the model's makers recommend, and otherwise the defaults. A value out of range is passed over.
    pub(crate) fn recommended(info: &ModelInfo) -> Self {
        type Set = fn(&mut Sampling, f64);
        let keys: [(&str, Set); 6] = [
            ("temp", |this, value| this.temperature = value as f32),
            // llama.cpp writes "all" as a negative count.
            ("top_k", |this, value| this.top_k = value as usize),
            ("top_p", |this, value| this.top_p = value as f32),
            ("min_p", |this, value| this.min_p = value as f32),
            ("penalty_repeat", |this, value| {
                this.repeat_penalty = value as f32
            }),
            ("penalty_last_n", |this, value| {
                this.penalty_window = if value < 0.0 {
                    MAX_PENALTY_WINDOW
                } else {
                    value as usize
                }
            }),
        ];
        keys.into_iter()
            .fold(Self::default(), |so_far, (key, set)| {
                let mut with_key = so_far;
                match info.get(&format!("general.sampling.{key}")) {
                    Some(MetadataValue::Float(value)) => set(&mut with_key, value),
                    Some(MetadataValue::Integer(value)) => set(&mut with_key, value as f64),
                    _ => {}
                }
                with_key.validate().map_or(so_far, |()| with_key)
            })
    }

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

/// What the caller has set. The rest is the model's.
#[derive(Clone, Copy, Debug, Default)]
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
