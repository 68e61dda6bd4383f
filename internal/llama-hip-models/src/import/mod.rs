//! Converts a folder that transformers saved into a GGUF file, once.
//!
//! The folder's files become a configuration, a tokenizer and a list of tensors, each checked before
//! anything is written. What llama.cpp would compute differently is refused by name.

mod config;
mod conversion;
mod convert;
mod folder;
mod format;
mod generation;
mod importer;
mod layout;
mod local_gguf;
mod metadata;
mod migration;
mod neutral;
mod origins;
mod pooling;
mod pretokenizer;
mod quantize;
mod revisions;
mod rope;
mod scratch;
mod sentence;
mod shards;
mod templates;
mod tensors;
mod tokenizer;
mod vision;
mod vocabulary;
mod writer;

pub(crate) use self::importer::Importer;
#[cfg(feature = "hub")]
pub(crate) use self::importer::{Import, all};
