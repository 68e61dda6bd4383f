//! Conversations.

mod conversation;
mod frame;
mod options;
mod render;
mod saved;
mod window;

pub use self::conversation::Chat;
#[cfg(feature = "engine")]
pub(crate) use self::conversation::prepare;
pub use self::options::{ChatOptions, Overflow};
