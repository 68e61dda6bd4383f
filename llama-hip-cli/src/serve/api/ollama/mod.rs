//! Ollama's `/api`, but for the paths that change which models there are.

mod answer;
pub mod embeddings;
pub mod models;
mod request;

pub use self::answer::{chat, generate};

/// Of Ollama's API, which its clients compare with what they need.
pub const VERSION: &str = "0.13.0";
