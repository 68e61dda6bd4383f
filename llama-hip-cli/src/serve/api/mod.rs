//! The APIs. Each turns its requests into one kind of task, and a worker's reports into its answers.

pub mod anthropic;
mod blocks;
mod content;
mod delivery;
mod endpoint;
mod fields;
mod form;
mod logprobs;
pub mod ollama;
pub mod openai;
mod reasoning;
mod request;
pub mod rerank;
pub mod responses;
mod settings;
mod tools;

pub use self::delivery::generate;
