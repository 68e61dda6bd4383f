//! The GPUs that a model is to run on, or why it has none.

use serde::{Deserialize, Serialize};

use super::gpu::Gpu;
use crate::CpuReason;

/// Why something better is not in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fallback {
    pub(crate) reason: CpuReason,
    /// Otherwise it is how the program was built or called, and worth no warning.
    pub(crate) is_fault: bool,
}

impl Fallback {
    pub(crate) fn fault(reason: CpuReason) -> Self {
        Self {
            reason,
            is_fault: true,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Choice {
    /// A `Gpu` means nothing in another process.
    Gpus(#[serde(skip)] Vec<Gpu>, Vec<Fallback>),
    Cpu(CpuReason),
}

impl Choice {
    pub(crate) fn gpus(&self) -> &[Gpu] {
        match self {
            Self::Gpus(gpus, _) => gpus,
            Self::Cpu(_) => &[],
        }
    }

    pub(crate) fn fallbacks(&self) -> &[Fallback] {
        match self {
            Self::Gpus(_, fallbacks) => fallbacks,
            Self::Cpu(_) => &[],
        }
    }

    /// Adds those of `more` that are new.
    pub(crate) fn note(&mut self, more: impl IntoIterator<Item = Fallback>) {
        let Self::Gpus(_, fallbacks) = self else {
            return;
        };
        for fallback in more {
            if fallbacks
                .iter()
                .all(|it| it.reason.cause() != fallback.reason.cause())
            {
                fallbacks.push(fallback);
            }
        }
    }

    /// The same on other `gpus`, whose `more` is added.
    pub(crate) fn with(&self, gpus: Vec<Gpu>, more: Vec<Fallback>) -> Self {
        let mut changed = Self::Gpus(gpus, self.fallbacks().to_vec());
        changed.note(more);
        changed
    }

    pub(crate) fn forbids_flash_attention(&self) -> bool {
        self.gpus().iter().any(Gpu::forbids_flash_attention)
    }
}
