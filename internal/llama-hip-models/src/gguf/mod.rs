//! Reads GGUF headers, and refuses files on which llama.cpp would abort the process.
//!
//! llama.cpp reports most faults in a file as errors, and those are left to it. The checks here
//! cover the common faults that it meets with an assertion or not at all.

mod defaults;
mod header;
mod hyperparameters;
mod info;
pub mod keys;
mod metadata;
#[cfg(feature = "import")]
mod raw;
mod split;
mod summary;
mod tensor;
mod validate;
mod vocabulary;

pub use defaults::ModelDefaults;
pub use info::ModelInfo;
pub use metadata::{MetadataList, MetadataValue};
pub use summary::{EXPERTS_PATTERN, TensorSummary};

#[cfg(feature = "import")]
pub(crate) use header::ALIGNMENT;
#[cfg(all(feature = "hub", feature = "import"))]
pub(crate) use header::extent;
pub(crate) use metadata::Kind;
#[cfg(feature = "import")]
pub(crate) use raw::RawHeader;
pub use validate::{validate, validate_adapter, validate_draft_head, validate_projector};

/// Beside `NAME.FORMAT.gguf`, the file `NAME.` with this is its projector.
pub(crate) const PROJECTOR_ENDING: &str = "mmproj.gguf";
