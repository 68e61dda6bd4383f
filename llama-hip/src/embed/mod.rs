//! Embeddings.

mod embedder;
mod texts;

pub use self::texts::{EmbedOptions, Embeddings};
