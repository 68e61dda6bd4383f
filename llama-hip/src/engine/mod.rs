//! Many requests at once on one model.

#[cfg(feature = "json")]
mod agent;
mod conversation;
mod frontend;
mod history;
mod relay;
mod response;
mod thread;

pub use self::conversation::Conversation;
pub use self::frontend::{Engine, EngineOptions};
pub use self::response::Response;
