//! Chat templates, and the messages and tools that they are given.

mod adapt;
mod amend;
mod cache;
mod compiled;
mod effort;
mod message;
mod request;
mod tool;

pub(crate) use self::cache::Templates;
pub(crate) use self::compiled::CompiledTemplate;
pub use self::message::{Message, Role};
pub(crate) use self::request::{Ending, RenderRequest};
pub use self::tool::{Tool, ToolCall, ToolChoice};
