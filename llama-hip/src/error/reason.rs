//! Why a model runs on the CPU.

use super::Shortfall;
use super::explanation::{Explanation, display_explanation, explain};

/// Why no GPU is used, or not the best one in the best way. It prints as its cause and then, on a line that starts with `fix:`, what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuReason {
    cause: String,
    fix: String,
}

impl CpuReason {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    pub(crate) fn requested() -> Self {
        Self::new(
            "the CPU was asked for",
            "leave the device and the GPU layers at their defaults",
        )
    }

    pub(crate) fn out_of_memory(shortfall: &Shortfall) -> Self {
        Self::new(
            format!(
                "not one layer fits on {}: {}",
                shortfall.device, shortfall.cause
            ),
            "free the GPU's memory, or raise the budget",
        )
    }

    /// What stands in the way.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What would let a GPU be used.
    pub fn fix(&self) -> &str {
        &self.fix
    }

    fn explanation(&self) -> Explanation {
        explain(&self.cause, &self.fix)
    }
}

display_explanation!(CpuReason);
