use std::path::{Path, PathBuf};

use ggml_hip_layout::Diagnostic;

/// Why a native library could not be loaded. It displays as the cause, then a line with the fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadError {
    kind: LoadErrorKind,
    diagnostic: Diagnostic,
}

ggml_hip_layout::error_like_diagnostic!(LoadError, diagnostic);

/// The kinds of [`LoadError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// No folder holds the libraries.
    NotFound,
    /// A library is damaged, lacks a dependency or was refused by the system.
    Unloadable,
    /// The libraries come from another release or commit, or the process already has another ggml.
    Mismatch,
    /// The build needs instructions that this processor lacks.
    UnsupportedCpu,
    /// An environment variable has a value that means nothing, or a folder was named too late.
    Setting,
    /// The program carries its libraries, and has no folder that it can safely unpack them into.
    Unpacking,
}

impl LoadError {
    pub(super) fn new(
        kind: LoadErrorKind,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            diagnostic: Diagnostic::new(cause, fix),
        }
    }

    pub(super) fn unloadable(diagnostic: Diagnostic) -> Self {
        let kind = LoadErrorKind::Unloadable;
        Self { kind, diagnostic }
    }

    pub(super) fn other_build(dir: &Path, sign: &str) -> Self {
        Self::new(
            LoadErrorKind::Mismatch,
            format!(
                "the libraries in {} come from another release or commit of llama-hip: {sign}",
                dir.display()
            ),
            "remove them or unset LLAMA_HIP_LIB_DIR, and use the libraries that were built with this program",
        )
    }

    pub(super) fn not_found(searched: &[PathBuf], rebuild: &str) -> Self {
        let searched: Vec<_> = searched
            .iter()
            .map(|dir| dir.display().to_string())
            .collect();
        Self::new(
            LoadErrorKind::NotFound,
            format!("llama.cpp's libraries are not in {}", searched.join(" or ")),
            format!(
                "{rebuild}; a release build carries its libraries, and so does the folder that `llama-hip bundle` makes"
            ),
        )
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> LoadErrorKind {
        self.kind
    }

    /// What went wrong.
    pub fn cause(&self) -> &str {
        &self.diagnostic.cause
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.diagnostic.fix
    }
}

/// `libloading` keeps the system's own words in the error's source.
pub(super) fn system_message(error: &libloading::Error) -> String {
    std::error::Error::source(error)
        .unwrap_or(error)
        .to_string()
}
