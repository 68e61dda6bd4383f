//! What downloads and imports share: files in a cache, and reports of progress.

#[cfg(any(feature = "hub", feature = "import"))]
pub(crate) mod files;
mod progress;

pub(crate) use self::progress::Reporter;
pub use self::progress::{FetchProgress, FetchStage};
