use std::ops::ControlFlow;

/// How far `Source::fetch_with_progress`, or a load, has come. It serialises under its fields' names.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct FetchProgress<'a> {
    /// What is being done.
    pub stage: FetchStage,
    /// The file or model that it is being done to.
    pub name: &'a str,
    /// Bytes finished, with those of an earlier, interrupted download.
    pub done: u64,
    /// Bytes in all, or 0 for a stage that cannot be measured.
    pub total: u64,
    /// While a model is downloaded: the same two for all of its files together, with its projector and draft head.
    pub overall: Option<(u64, u64)>,
}

impl<'a> FetchProgress<'a> {
    #[doc(hidden)]
    pub fn new(stage: FetchStage, name: &'a str, done: u64, total: u64) -> Self {
        Self {
            stage,
            name,
            done,
            total,
            overall: None,
        }
    }
}

/// How often a wait asks whether to go on.
#[cfg(any(feature = "hub", feature = "import"))]
pub(crate) const POLL: std::time::Duration = std::time::Duration::from_millis(100);

/// A step in fetching or loading a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum FetchStage {
    /// Another process or thread is fetching the same file.
    Wait,
    /// A file is being downloaded.
    Download,
    /// A download is being compared with its checksum.
    Verify,
    /// Safetensors are being converted to GGUF.
    Import,
    /// The converted model is being quantised.
    Quantize,
    /// The hub is slow to say which files the repository has.
    List,
    /// The hub has had too many requests, and has asked for a pause.
    RateLimit,
    /// A load is finding the GPUs, and running the self-test of any that is new.
    Check,
    /// A load is reading the weights.
    Load,
}

#[cfg_attr(
    not(any(feature = "hub", feature = "import")),
    expect(dead_code, reason = "nothing is slow without them")
)]
pub(crate) struct Reporter<'a>(pub &'a mut dyn FnMut(FetchProgress<'_>) -> ControlFlow<()>);

#[cfg(any(feature = "hub", feature = "import"))]
impl Reporter<'_> {
    pub fn report(
        &mut self,
        stage: FetchStage,
        name: &str,
        done: u64,
        total: u64,
    ) -> Result<(), crate::SourceError> {
        match self.0(FetchProgress::new(stage, name, done, total)) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(crate::SourceError::Cancelled),
        }
    }
}
