//! A finding, with its fix.

use std::fmt;

use crate::{Diagnostic, Os};

/// What a [`Problem`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum ProblemKind {
    /// Text that should be a gfx target or a PCI address is not one.
    InvalidValue,
    /// A path cannot be written safely for a shell.
    Unquotable,
    /// A target is well formed, but is not in this crate's table.
    UnknownTarget,
    /// No GPU here runs any of the targets.
    TargetMismatch,
    /// No ROCm is installed.
    NoRocm,
    /// `ROCM_PATH` or `HIP_PATH` names a place that holds no ROCm.
    BadPath,
    /// TheRock's wheels need `rocm-sdk init`.
    WheelsNotExpanded,
    /// An install lacks a part.
    MissingComponent,
    /// An install lacks hipBLAS or rocBLAS, which the host does not require.
    NoBlas,
    /// HIP is older than llama.cpp accepts.
    HipTooOld,
    /// rocBLAS has no kernels for a target.
    NoKernels,
    /// Parts of different ROCm releases are mixed.
    MixedReleases,
    /// The display driver's HIP runtime is found before the install's.
    ShadowedRuntime,
    /// An install is for another CPU architecture.
    WrongArchitecture,
    /// clang will choose a GCC whose C++ headers are not installed.
    MissingCxxHeaders,
    /// No AMD GPU was found.
    NoGpu,
    /// A GPU was found, but its target is not known.
    UnknownGpu,
    /// Two sources give different GPUs.
    SourcesDisagree,
    /// The GPU's driver or device files cannot be reached.
    NoDeviceAccess,
    /// A variable hides a GPU.
    HiddenGpu,
    /// `HSA_OVERRIDE_GFX_VERSION` is malformed, harmful or idle.
    BadOverride,
    /// An install's runtime no longer starts on a GPU.
    DroppedGpu,
}

/// How much a [`Problem`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum Severity {
    /// Rules something out: building with an install, or running on any GPU.
    Error,
    /// Rules out neither, though a program may still fail because of it.
    Warning,
}

/// Something that is wrong, and how to mend it. This is also the crate's error type.
///
/// It displays as the message, then a line `fix: ...`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Problem {
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub(crate) diagnostic: Diagnostic,
    kind: ProblemKind,
    severity: Severity,
}

impl Problem {
    pub(crate) fn error(
        kind: ProblemKind,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            diagnostic: Diagnostic::new(message, fix),
            kind,
            severity: Severity::Error,
        }
    }

    pub(crate) fn warning(
        kind: ProblemKind,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::error(kind, message, fix).with_severity(Severity::Warning)
    }

    pub(crate) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.diagnostic.cause
    }

    /// What to do about it, on this operating system and for this install.
    pub fn fix(&self) -> &str {
        &self.diagnostic.fix
    }

    /// What it is about. Match on this, as the wording may change.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnostic.fmt(f)
    }
}

impl std::error::Error for Problem {}

impl From<Problem> for Diagnostic {
    fn from(problem: Problem) -> Self {
        problem.diagnostic
    }
}

/// Joins items with commas, for a message.
pub(crate) fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

pub(crate) fn unset(os: Os, variable: &str) -> String {
    match os {
        Os::Linux => format!("run `unset {variable}`"),
        Os::Windows => format!(
            "remove {variable} from the environment (PowerShell: `Remove-Item Env:{variable}`)"
        ),
    }
}
