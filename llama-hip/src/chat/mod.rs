//! From messages to a prompt, and what `Chat` and `Conversation` share: the history and the tool loop.

#[cfg(feature = "json")]
mod agent;
mod blocking;
mod choices;
#[cfg(feature = "json")]
mod event_stream;
#[cfg(feature = "json")]
mod functions;
mod history;
mod markers;
mod options;
mod render;
mod reply_format;
mod saved;
#[cfg(feature = "json")]
mod tool_loop;
mod window;

pub use self::blocking::Chat;
pub use self::choices::ChoiceScore;
#[cfg(all(feature = "engine", feature = "json"))]
pub(crate) use self::event_stream::Emitter;
#[cfg(feature = "engine")]
pub(crate) use self::history::{Edit, History};
pub use self::options::{ChatOptions, Overflow};
#[cfg(feature = "engine")]
pub(crate) use self::saved::SavedChat;
#[cfg(all(feature = "engine", feature = "json"))]
pub(crate) use self::tool_loop::{Agent, Pending, tool_loop};
