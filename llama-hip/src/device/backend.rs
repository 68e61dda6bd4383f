//! The ways to drive a GPU.

use ggml_hip_layout::part::{HIP, VULKAN};
use serde::{Deserialize, Serialize};

/// Which back end drives the GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Backend {
    /// For each card, HIP if it is built and passes its self-test, unless Vulkan is faster for the model.
    #[default]
    Auto,
    /// HIP, which needs ROCm, or else [`Error::NoGpu`](crate::Error::NoGpu).
    Hip,
    /// Vulkan, which needs only the driver, or else [`Error::NoGpu`](crate::Error::NoGpu).
    Vulkan,
}

impl Backend {
    /// The one module that may be used, if there is one.
    pub(super) fn module(self) -> Option<&'static str> {
        match self {
            Self::Auto => None,
            Self::Hip => Some(HIP),
            Self::Vulkan => Some(VULKAN),
        }
    }

    pub(super) fn admits(self, module: &str) -> bool {
        self.module().is_none_or(|only| only == module)
    }
}

/// A module's name, in a sentence.
pub(super) fn title(module: &str) -> &str {
    match module {
        HIP => "HIP",
        VULKAN => "Vulkan",
        "cuda" => "CUDA",
        other => other,
    }
}
