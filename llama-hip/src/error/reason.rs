//! Why a model runs on the CPU.

use std::fmt;

use rocm_locate::Diagnostic;

use super::Shortfall;

/// Why no GPU is used, or not the best one in the best way. It prints as its cause and then, on a line that starts with `fix:`, what to do.
///
/// It serialises as its `message` and its `fix`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CpuReason(Diagnostic);

impl CpuReason {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self(Diagnostic::new(cause, fix))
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
        &self.0.cause
    }

    /// What would let a GPU be used.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }
}

impl fmt::Display for CpuReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&CpuReason> for Diagnostic {
    fn from(reason: &CpuReason) -> Self {
        reason.0.clone()
    }
}
