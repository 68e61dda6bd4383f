//! Shows the supervisor that the worker is not stuck.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::reporter::Uplink;
use crate::model::LocalModel;
use crate::worker::report::MemoryUse;
use crate::worker::wire::Notice;
use crate::{FetchProgress, FetchStage, Model};

const PERIOD: Duration = Duration::from_millis(500);

pub struct Heartbeat {
    uplink: Uplink,
    model: OnceLock<LocalModel>,
    loading_steps: AtomicU64,
    /// Fetching has time limits of its own, and may report nothing for long.
    is_waiting: AtomicBool,
    work: Arc<()>,
}

impl Heartbeat {
    pub fn new(uplink: Uplink) -> Self {
        Self {
            uplink,
            model: OnceLock::new(),
            loading_steps: AtomicU64::new(0),
            is_waiting: AtomicBool::new(false),
            work: Arc::default(),
        }
    }

    pub fn loading(&self, progress: FetchProgress<'_>) {
        let FetchProgress {
            stage,
            name,
            done,
            total,
            ..
        } = progress;
        self.uplink
            .notify(&Notice::Progress(stage, name.into(), done, total));
        self.step(stage);
    }

    fn step(&self, stage: FetchStage) {
        self.loading_steps.fetch_add(1, Ordering::Relaxed);
        self.is_waiting.store(
            !matches!(stage, FetchStage::Check | FetchStage::Load),
            Ordering::Relaxed,
        );
    }

    pub fn watch(&self, model: &Model) {
        if let Ok(local) = model.local() {
            self.model.get_or_init(|| local);
        }
        self.step(FetchStage::Load);
    }

    /// While this is held, the model owes progress.
    pub fn expect_progress(&self) -> impl Send + use<> {
        Arc::clone(&self.work)
    }

    pub fn memory(&self) -> MemoryUse {
        let (bytes, mapped) = self
            .model
            .get()
            .map(LocalModel::memory_in_use)
            .unwrap_or_default();
        MemoryUse { bytes, mapped }
    }

    pub async fn beat(self: Arc<Self>) {
        let mut before = 0;
        loop {
            tokio::time::sleep(PERIOD).await;
            let now = self.loading_steps.load(Ordering::Relaxed)
                + self.model.get().map_or(0, LocalModel::progress);
            let is_idle =
                Arc::strong_count(&self.work) == 1 || self.is_waiting.load(Ordering::Relaxed);
            if std::mem::replace(&mut before, now) != now || is_idle {
                self.uplink.notify(&Notice::Heartbeat(self.memory()));
            }
        }
    }
}
