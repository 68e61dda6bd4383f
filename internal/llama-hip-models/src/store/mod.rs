//! What downloads and imports share: files in a cache, and reports of progress.

#[cfg(any(feature = "hub", feature = "import"))]
pub(crate) mod files;
mod progress;

#[cfg(feature = "hub")]
pub(crate) use self::progress::POLL;
pub(crate) use self::progress::Reporter;
pub use self::progress::{FetchProgress, FetchStage};
