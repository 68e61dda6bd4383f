//! Reads GGUF headers, and refuses files on which llama.cpp would abort the process.
//!
//! llama.cpp reports most faults in a file as errors, and those are left to it. The checks here
//! cover the common faults that it meets with an assertion or not at all.

mod header;
mod hyperparameters;
mod info;
mod metadata;
mod split;
mod tensor;
mod validate;
mod vocabulary;

pub use info::ModelInfo;
pub use metadata::{MetadataList, MetadataValue};

#[cfg(feature = "import")]
pub(crate) use header::ALIGNMENT;
pub(crate) use metadata::Kind;
pub(crate) use validate::{validate, validate_adapter, validate_projector};

/// A hyperparameter of our imports. llama.cpp gives every token BERT's first segment type, so a
/// cross-encoder has its vocabulary again, this much higher, with the second type built in.
pub(crate) const SECOND_SEGMENT: &str = "second_segment_offset";
/// Keys of our imports: what an embedder wants before a query, and before a document.
pub(crate) const PROMPTS: [&str; 2] = ["general.prompt.query", "general.prompt.document"];
/// Beside `NAME.FORMAT.gguf`, the file `NAME.` with this is its projector.
pub(crate) const PROJECTOR_ENDING: &str = "mmproj.gguf";
