//! Rotary position embeddings, and the ways of stretching them to a longer context.

use std::f32::consts::TAU;
use std::path::Path;

use serde::Deserialize;

use super::metadata::Metadata;
use crate::SourceError;

/// `rope_scaling` in transformers 4, and `rope_parameters` in 5.
#[derive(Default, Deserialize)]
pub(super) struct RopeSettings {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    original_max_position_embeddings: Option<u32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    attention_factor: Option<f32>,
    mscale: Option<f32>,
    beta_fast: Option<f32>,
    beta_slow: Option<f32>,
}

pub(super) struct Rope {
    base: f32,
    scaling: Scaling,
}

enum Scaling {
    None,
    Linear {
        factor: f32,
    },
    Yarn {
        factor: f32,
        original_context: Option<u32>,
    },
    Llama3 {
        factor: f32,
        original_context: f32,
        low: f32,
        high: f32,
    },
}

impl Rope {
    pub fn new(
        theta: Option<f32>,
        settings: Option<RopeSettings>,
        config: &Path,
    ) -> Result<Self, SourceError> {
        let settings = settings.unwrap_or_default();
        let positive = |name: &str, value: Option<f32>| {
            let value = value.filter(|value| value.is_normal() && *value > 0.0);
            value.ok_or_else(|| {
                SourceError::damaged(config, format!("its rope settings need a positive {name}"))
            })
        };
        let factor = || positive("factor", settings.factor);
        let original_context = settings.original_max_position_embeddings;
        let scaling = match settings.rope_type.as_deref().or(settings.r#type.as_deref()) {
            None if settings.factor.is_some() => {
                return Err(SourceError::damaged(
                    config,
                    "its rope settings have a factor and no rope_type",
                ));
            }
            None | Some("default") => Scaling::None,
            Some("linear") => Scaling::Linear { factor: factor()? },
            Some("yarn") if settings.is_plain_yarn() => Scaling::Yarn {
                factor: factor()?,
                original_context,
            },
            Some("yarn") => {
                return Err(SourceError::unsupported(
                    "importing YaRN with its own attention factor or betas",
                ));
            }
            Some("llama3") => Scaling::Llama3 {
                factor: factor()?,
                original_context: positive(
                    "original context",
                    original_context.map(|tokens| tokens as f32),
                )?,
                low: positive("low_freq_factor", settings.low_freq_factor)?,
                high: positive("high_freq_factor", settings.high_freq_factor)?,
            },
            Some(other) => {
                return Err(SourceError::unsupported(format!(
                    "importing the rope scaling {other:?}"
                )));
            }
        };
        Ok(Self {
            base: positive(
                "rope_theta",
                settings.rope_theta.or(theta).or(Some(10_000.0)),
            )?,
            scaling,
        })
    }

    pub fn describe(&self, positions: u32, metadata: &mut Metadata) {
        metadata.set_own("rope.freq_base", self.base);
        let (kind, factor) = match self.scaling {
            Scaling::None | Scaling::Llama3 { .. } => return,
            Scaling::Linear { factor } => ("linear", factor),
            Scaling::Yarn {
                factor,
                original_context,
            } => {
                metadata.set_own(
                    "rope.scaling.original_context_length",
                    original_context.unwrap_or(positions),
                );
                ("yarn", factor)
            }
        };
        metadata.set_own("rope.scaling.type", kind);
        metadata.set_own("rope.scaling.factor", factor);
    }

    /// Llama 3 slows its long waves and leaves the short ones. llama.cpp takes that as a tensor of
    /// what to divide each frequency by.
    pub fn frequency_divisors(&self, head_width: u32) -> Option<Vec<f32>> {
        let Scaling::Llama3 {
            factor,
            original_context,
            low,
            high,
        } = self.scaling
        else {
            return None;
        };
        let divisor = |dimension: u32| {
            let turns =
                original_context / (TAU * self.base.powf(dimension as f32 / head_width as f32));
            let kept = if turns >= high {
                1.0
            } else {
                ((turns - low) / (high - low)).clamp(0.0, 1.0)
            };
            ((1.0 - kept) / factor + kept).recip()
        };
        Some((0..head_width).step_by(2).map(divisor).collect())
    }
}

impl RopeSettings {
    fn is_plain_yarn(&self) -> bool {
        self.attention_factor.or(self.mscale).is_none()
            && self.beta_fast.is_none_or(|beta| beta == 32.0)
            && self.beta_slow.is_none_or(|beta| beta == 1.0)
    }
}
