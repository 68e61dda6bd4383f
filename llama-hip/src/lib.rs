//! Local language models on AMD GPUs: a safe API over llama.cpp.

#[allow(dead_code, reason = "the loader is about to call the validators")]
mod gguf;

pub use gguf::{GgufError, MetadataList, MetadataValue, ModelInfo};
