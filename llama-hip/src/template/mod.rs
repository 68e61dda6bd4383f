//! Chat templates, and the messages and tools that they are given.

mod cache;
mod message;
mod tool;

pub(crate) use self::cache::Templates;
pub use self::message::{Message, Role};
pub use self::tool::{Tool, ToolCall, ToolChoice};
