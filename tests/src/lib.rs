//! End-to-end tests and the synthetic model generator.

pub mod damage;
mod drawing;
#[cfg(feature = "product")]
mod finished;
mod hf_model;
#[cfg(feature = "product")]
pub mod real;
mod reference;
mod rng;
#[cfg(target_os = "linux")]
pub mod stand_in;
mod synthetic;
mod templates;

pub use drawing::{drawn, sign};
#[cfg(feature = "product")]
pub use finished::Finished;
pub use hf_model::HfModel;
#[cfg(feature = "product")]
pub use real::{minilm, smollm2};
pub use reference::{
    ChatCase, CompleteCase, EmbedCase, Reference, TokenizeCase, cosine, reference,
};
pub use rng::Rng;
pub use synthetic::{CHATML, Gguf, Head, Seeing, Synthetic, Tensor, Value, WeightType};
pub use templates::TOOL_TEMPLATE;
