//! OpenAI's chats, completions, embeddings and models.

mod chat;
mod choices;
mod completions;
pub mod embeddings;
pub mod models;
mod request;
mod turn;

pub use self::chat::ChatCompletion;
pub use self::choices::Choices;
pub use self::completions::Completion;
