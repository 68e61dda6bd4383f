//! What the child process finds. These are also the fields of `doctor --json`.

use ggml_hip_sys::Blas;
use llama_hip::{Diagnostic, DriverSetting};
use serde::{Deserialize, Serialize};

use super::pool::Pool;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub build: Option<Build>,
    pub rocm_libraries: Vec<Library>,
    pub devices: Vec<Device>,
    /// Each device that the Vulkan loader lists, with its driver's version.
    pub vulkan_drivers: Vec<String>,
    pub driver_settings: Vec<DriverSetting>,
    pub cpu_reason: Option<Diagnostic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
    /// Why the findings end where they do.
    pub failure: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub folder: String,
    pub llama_cpp: String,
    /// `native`, `portable` or `unknown`.
    pub cpu: String,
    pub cpu_features: Vec<String>,
    /// `None` for a HIP module that came without a manifest.
    pub hip_targets: Option<Vec<String>>,
    pub rocm_version: Option<String>,
    pub blas: Option<Blas>,
    pub modules: Vec<Module>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Module {
    pub name: String,
    /// Why it is not loaded.
    pub problem: Option<Diagnostic>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Library {
    pub path: String,
    pub version: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    pub index: usize,
    pub name: String,
    pub backend: String,
    pub gfx: Option<String>,
    pub integrated: bool,
    pub memory_total: Option<u64>,
    pub memory_free: Option<u64>,
    pub problem: Option<Diagnostic>,
    pub self_test: SelfTest,
    /// The best first.
    pub backends: Vec<Backend>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Backend {
    pub name: String,
    pub verdict: Verdict,
    /// Measured for `--report`.
    pub speed: Option<Speed>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    NoFlashAttention(Diagnostic),
    Failed(Diagnostic),
    Unknown(Diagnostic),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Speed {
    Measured {
        bytes_per_second: f64,
        operations_per_second: f64,
    },
    Unmeasured {
        message: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum SelfTest {
    /// The device has a problem that would abort the test.
    Skipped,
    Passed,
    Failed(Failure),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    #[serde(flatten)]
    pub problem: Diagnostic,
    /// The last lines that the process printed.
    pub output: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FailureKind {
    Error,
    Crash,
    Hang,
}

/// A line from the child: all that it has found, sent before each step that could be its last.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub next_step: String,
    pub findings: Findings,
}
