//! What the self-test says of a GPU.

use crate::CpuReason;

/// How a GPU fared when it computed beside the CPU, in a process of its own.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every result was right, if need be with one of the [`driver_settings`](crate::driver_settings).
    Passed,
    /// Only flash attention failed, so models run without it.
    NoFlashAttention(CpuReason),
    /// It crashed, hung or gave wrong values, or this build has no kernels for it. It is not used.
    Failed(CpuReason),
    /// The self-test is off or could not be run, for this reason. The GPU is used.
    Unknown(String),
}

/// Of matrix products with Q4_K weights.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// With one token, as in generation.
    pub bytes_per_second: f64,
    /// With 512 tokens, as in a prompt.
    pub operations_per_second: f64,
}
