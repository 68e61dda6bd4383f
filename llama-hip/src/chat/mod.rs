//! Conversations.

#[cfg(feature = "json")]
mod agent;
mod conversation;
mod frame;
#[cfg(feature = "json")]
mod functions;
mod markers;
mod options;
mod render;
mod saved;
mod window;

pub use self::conversation::Chat;
#[cfg(feature = "engine")]
pub(crate) use self::conversation::prepare;
#[cfg(all(feature = "engine", feature = "json"))]
pub(crate) use self::functions::{Function, OpenCalls, interrupted};
pub use self::options::{ChatOptions, Overflow};
