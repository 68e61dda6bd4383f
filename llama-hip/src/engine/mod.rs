//! Many requests at once on one model.

#[cfg(feature = "json")]
mod agent;
mod conversation;
mod handle;
mod history;
mod relay;
mod response;
mod worker;

pub use self::conversation::Conversation;
pub use self::handle::{Engine, EngineOptions};
pub use self::response::Response;
