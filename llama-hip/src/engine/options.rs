//! The settings of an engine.

#[cfg(feature = "worker")]
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// llama.cpp's limit on sequences.
pub(super) const MAX_PARALLEL: usize = 256;

/// The size of an [`Engine`](crate::Engine), and where it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct EngineOptions {
    pub(crate) parallel: usize,
    pub(crate) queue: usize,
    pub(super) prompt_cache: Option<u64>,
    #[cfg(feature = "worker")]
    pub(crate) worker: bool,
    #[cfg(feature = "worker")]
    pub(crate) hang_timeout: Duration,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            parallel: 4,
            queue: 64,
            prompt_cache: None,
            #[cfg(feature = "worker")]
            worker: false,
            #[cfg(feature = "worker")]
            hang_timeout: Duration::from_secs(120),
        }
    }
}

impl EngineOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many requests generate at once, from 1 to 256. The default is 4.
    ///
    /// Each has a context of the model's [`context_size`](crate::ModelOptions::context_size) if that was
    /// set. Otherwise they share a KV cache that grows as far as memory allows, and one may use it all.
    pub fn parallel(mut self, requests: usize) -> Self {
        self.parallel = requests;
        self
    }

    /// How many more may wait. Past that, a request fails with [`Error::QueueFull`](crate::Error::QueueFull). The default is 64.
    pub fn queue(mut self, requests: usize) -> Self {
        self.queue = requests;
        self
    }

    /// The most bytes of RAM for conversations that have left their slots; 0 keeps none.
    ///
    /// The default is half of the RAM that the model and its contexts leave, up to 8 GiB. It is taken
    /// only as it fills, and never beyond what they leave.
    pub fn prompt_cache(mut self, bytes: u64) -> Self {
        self.prompt_cache = Some(bytes);
        self
    }

    /// Whether [`Engine::load`](crate::Engine::load) runs the model in a process of its own, where a
    /// fault of the GPU or of llama.cpp cannot end the program. `main` must call [`run_if_worker`](crate::run_if_worker).
    #[cfg(feature = "worker")]
    pub fn worker(mut self, enabled: bool) -> Self {
        self.worker = enabled;
        self
    }

    /// How long a worker may have work and make no progress before it is ended: from one second to a year. The default is two minutes.
    #[cfg(feature = "worker")]
    pub fn hang_timeout(mut self, time: Duration) -> Self {
        self.hang_timeout = time;
        self
    }

    /// A pool has one to spare, so that a new request need not wait while a conversation is saved.
    pub(crate) fn sequences(&self) -> usize {
        (self
            .parallel
            .saturating_add(usize::from(self.prompt_cache != Some(0))))
        .min(MAX_PARALLEL)
    }
}
