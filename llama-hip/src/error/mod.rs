//! What can go wrong. Each error keeps its cause and its fix apart until it is shown.

mod explanation;
mod failure;
mod general;
mod gguf;
mod reason;
mod shortfall;
mod source;

pub(crate) use self::failure::Failure;
pub use self::general::{Error, Result};
pub use self::gguf::GgufError;
pub use self::reason::CpuReason;
pub use self::shortfall::{Fit, Shortfall};
pub use self::source::SourceError;
