//! The APIs. Each turns its requests into one kind of task, and a worker's reports into its answers.

pub mod anthropic;
mod blocks;
mod catalog;
mod content;
mod delivery;
mod endpoint;
mod fields;
mod form;
pub mod llama_server;
mod logprobs;
pub mod ollama;
pub mod openai;
mod prompts;
mod reasoning;
mod request;
pub mod rerank;
pub mod responses;
mod settings;
mod timings;
mod tools;

pub use self::delivery::generate;
