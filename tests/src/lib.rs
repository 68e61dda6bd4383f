//! End-to-end tests and the synthetic model generator.

#[cfg(feature = "product")]
mod real;
mod reference;
mod rng;
mod synthetic;

#[cfg(feature = "product")]
pub use real::{minilm, smollm2};
pub use reference::{
    ChatCase, CompleteCase, EmbedCase, Reference, TokenizeCase, cosine, reference,
};
pub use rng::Rng;
pub use synthetic::{CHATML, Gguf, Synthetic, Tensor, Value, WeightType};
