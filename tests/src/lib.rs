//! End-to-end tests and the synthetic model generator.

mod checkpoint;
#[cfg(feature = "product")]
mod real;
mod reference;
mod rng;
mod synthetic;
mod templates;

pub use checkpoint::Checkpoint;
#[cfg(feature = "product")]
pub use real::{minilm, smollm2};
pub use reference::{
    ChatCase, CompleteCase, EmbedCase, Reference, TokenizeCase, cosine, reference,
};
pub use rng::Rng;
pub use synthetic::{CHATML, Gguf, Synthetic, Tensor, Value, WeightType};
pub use templates::TOOL_TEMPLATE;
