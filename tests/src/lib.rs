//! End-to-end tests and the synthetic model generator.

pub mod damage;
mod drawing;
#[cfg(feature = "product")]
mod finished;
mod hf_model;
#[cfg(feature = "product")]
pub mod real;
mod reference;
#[cfg(target_os = "linux")]
pub mod stand_in;

pub use drawing::{drawn, sign};
#[cfg(feature = "product")]
pub use finished::Finished;
pub use hf_model::HfModel;
pub use llama_hip_synthetic::{
    CHATML, Gguf, Head, Rng, Seeing, Synthetic, TOOL_TEMPLATE, Tensor, Value, WeightType,
};
#[cfg(feature = "product")]
pub use real::{minilm, smollm2};
pub use reference::{
    ChatCase, CompleteCase, EmbedCase, Reference, TokenizeCase, cosine, reference,
};
