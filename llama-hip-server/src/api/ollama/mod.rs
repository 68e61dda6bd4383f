//! Ollama's `/api`, but for the paths that change which models there are.

mod answer;
pub mod embeddings;
mod keep_alive;
pub mod models;
mod request;

pub use self::answer::{chat, generate};

/// Of Ollama's API, which its clients compare with what they need. This one was the first to have
/// both `/v1/responses` and `/v1/messages`.
pub const VERSION: &str = "0.14.0";
