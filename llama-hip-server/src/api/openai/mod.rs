//! OpenAI's chats, completions, embeddings and models.

mod chat;
mod choices;
mod completions;
pub mod embeddings;
mod input_tokens;
pub(super) mod message;
pub mod models;
pub(super) mod request;

pub use self::chat::ChatCompletion;
pub use self::choices::{Choices, FINGERPRINT};
pub use self::completions::Completion;
pub use self::input_tokens::input_tokens;
