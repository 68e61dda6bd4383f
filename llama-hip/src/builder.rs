//! Optional settings for builders, as flags and HTTP fields give them.

/// Internal to the llama-hip family.
pub trait Builder: Sized {
    /// Calls `set` with each of `values`: for an `Option`, once or not at all.
    #[must_use]
    fn with<T>(self, values: impl IntoIterator<Item = T>, set: fn(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }
}

impl<B> Builder for B {}
