//! Memory that was missing.

use std::fmt;

use rocm_locate::Diagnostic;

/// Settings that fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Fit {
    /// For [`ModelOptions::gpu_layers`](crate::ModelOptions::gpu_layers); `None` where it needs no setting.
    pub gpu_layers: Option<usize>,
    /// For [`ModelOptions::context_size`](crate::ModelOptions::context_size).
    pub context_size: usize,
}

/// How much memory was missing, and what would fit.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Shortfall {
    /// The device that is short.
    pub device: String,
    /// What was needed, in words.
    pub cause: String,
    /// `None` if no setting makes the model fit.
    pub would_fit: Option<Fit>,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic().fmt(f)
    }
}

impl Shortfall {
    pub(super) fn diagnostic(&self) -> Diagnostic {
        let fix = match self.would_fit {
            Some(Fit {
                gpu_layers: Some(layers),
                context_size,
            }) => {
                format!("{layers} GPU layers with a context of {context_size} tokens would fit")
            }
            Some(Fit { context_size, .. }) => {
                format!("a context of {context_size} tokens would fit")
            }
            None => {
                "free some memory, raise the budget, or use a smaller model or quantisation".into()
            }
        };
        Diagnostic::new(
            format!("out of memory on {}: {}", self.device, self.cause),
            fix,
        )
    }
}
