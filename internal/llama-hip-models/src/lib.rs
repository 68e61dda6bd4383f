//! From a model's name to a GGUF file that is safe to give to llama.cpp. Nothing here needs C++.
//!
//! | Module | Job |
//! |---|---|
//! | `source` | Reads a name, and finds its file: on disk, on the hub or in Ollama's store |
//! | `import` | Converts safetensors. `import/migration.rs` has all that concerns earlier releases' imports |
//! | `gguf` | Reads and validates headers |
//!
//! This crate is internal to the llama-hip family: only what `llama-hip` exports from it is stable.

#![allow(missing_docs, reason = "what `llama-hip` exports is documented")]

mod description;
mod error;
pub mod gguf;
#[cfg(feature = "import")]
mod import;
mod source;
mod store;

pub use description::Description;
pub use error::{GgufError, SourceError};
pub use gguf::{MetadataList, MetadataValue, ModelDefaults, ModelInfo};
pub use source::bundled;
pub use source::{Found, Resolver, Settings, Token, draft_head_of, is_draft_head};
#[cfg(all(feature = "hub", feature = "import"))]
pub use source::{Installed, Origin, Removal, Variant, installed};
pub use store::{FetchProgress, FetchStage};

/// Writes the GGUF at the first path to the second, with weights of a type such as `Q4_K_M`. It is the
/// one step of an import that needs llama.cpp.
pub type Quantize =
    fn(&std::path::Path, &std::path::Path, &str) -> Result<(), ggml_hip_layout::Diagnostic>;
