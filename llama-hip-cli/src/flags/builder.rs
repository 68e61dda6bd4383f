//! From optional flags to the library's builders.

/// Applies optional settings to a builder.
pub trait Builder: Sized {
    /// Calls `set` with each of `values`: for an `Option`, once or not at all.
    fn with<T>(self, values: impl IntoIterator<Item = T>, set: fn(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl Builder for llama_hip::ChatOptions {}
impl Builder for llama_hip::EmbedOptions {}
impl Builder for llama_hip::EngineOptions {}
impl Builder for llama_hip::GenerateOptions {}
impl Builder for llama_hip::ModelOptions {}
impl Builder for llama_hip::RpcServer {}
