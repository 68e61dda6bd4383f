//! What the child process finds. These are also the fields of `doctor --json`.

use ggml_hip_sys::Blas;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub build: Option<Build>,
    pub rocm_libraries: Vec<Library>,
    pub devices: Vec<Device>,
    pub cpu_reason: Option<Problem>,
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
    pub problem: Option<Problem>,
    pub self_test: SelfTest,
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
    pub problem: Problem,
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
pub struct Checkpoint {
    pub next_step: String,
    pub findings: Findings,
}
