//! Flags that several commands share.

mod model;
mod sampling;
mod template;

use std::fmt;

pub use self::model::{ModelFlags, ModelName};
pub use self::sampling::{SamplingFlags, one_or_more};
pub use self::template::TemplateFlags;

/// Flags that parse, but that the library refuses.
#[derive(Debug)]
pub struct WrongCall(llama_hip::Error);

impl fmt::Display for WrongCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for WrongCall {}

/// Applies optional settings to a builder.
pub trait Builder: Sized {
    /// Calls `set` with each of `values`: for an `Option`, once or not at all.
    fn with<T>(self, values: impl IntoIterator<Item = T>, set: fn(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl Builder for llama_hip::ChatOptions {}
impl Builder for llama_hip::GenerateOptions {}
impl Builder for llama_hip::ModelOptions {}
