//! Local language models on AMD GPUs: a safe API over llama.cpp.

#[allow(dead_code, reason = "the loader is about to call the validators")]
mod gguf;
#[cfg(feature = "import")]
mod import;
mod source;

pub use gguf::{GgufError, MetadataList, MetadataValue, ModelInfo};
pub use source::{FetchProgress, FetchStage, Source, SourceError};
