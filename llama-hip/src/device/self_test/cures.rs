//! The features of each module that a variable turns off.

use ggml_hip_layout::part::{HIP, VULKAN};

use super::suite::Suite;

/// The variables that may cure a fault in `suite`, the one that costs least speed first.
pub(super) fn for_fault(module: &str, suite: Suite) -> &'static [&'static str] {
    match (module, suite) {
        // To do without flash attention costs less than any of these.
        (_, Suite::Open | Suite::Flash(_)) => &[],
        (HIP | "cuda", Suite::Replay) => &["GGML_CUDA_DISABLE_GRAPHS", "GGML_CUDA_DISABLE_FUSION"],
        (HIP | "cuda", _) => &["GGML_CUDA_DISABLE_FUSION"],
        (VULKAN, _) => &[
            "GGML_VK_DISABLE_FUSION",
            "GGML_VK_DISABLE_INTEGER_DOT_PRODUCT",
            "GGML_VK_DISABLE_COOPMAT",
        ],
        _ => &[],
    }
}
