//! Embedding and reranking.

mod embedder;
mod framing;
mod labels;
mod rerank;
mod texts;

pub use self::rerank::{Ranking, RerankOptions};
pub use self::texts::{EmbedOptions, Embeddings, TextKind};
