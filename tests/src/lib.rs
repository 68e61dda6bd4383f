//! End-to-end tests and the synthetic model generator.

mod reference;
mod rng;
mod synthetic;

pub use reference::{
    ChatCase, CompleteCase, EmbedCase, Reference, TokenizeCase, cosine, reference,
};
pub use rng::Rng;
pub use synthetic::{CHATML, Gguf, Synthetic, Tensor, Value, WeightType};
