//! The APIs. Each turns its fields into the one `Request`, and the `Report`s into its answers.

pub mod anthropic;
mod blocks;
mod catalog;
mod chat;
mod content;
mod endpoint;
mod fields;
pub mod llama_server;
mod logprobs;
pub mod ollama;
pub mod openai;
mod prompts;
mod reasoning;
mod request;
pub mod rerank;
mod responder;
mod response_format;
pub mod responses;
mod sampling;
mod settings;
mod timings;
mod tools;

pub use self::reasoning::switch;
pub use self::responder::generate;
pub use self::sampling::{Count, WIDEST_WINDOW};
