//! What can go wrong with a model's name or file.

mod gguf;
mod source;

pub use self::gguf::GgufError;
pub use self::source::SourceError;
