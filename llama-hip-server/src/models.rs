//! The served models, as the routes see them.

use std::sync::Arc;
use std::time::SystemTime;

use llama_hip::worker::WorkerConfig;

use crate::config::ModelConfig;
use crate::error::ApiError;
use crate::executor::{Executor, Status};
use crate::metrics::Metrics;
use crate::names;

/// The state of the router.
pub struct Models {
    pub all: Vec<Arc<ServedModel>>,
    pub metrics: Arc<Metrics>,
    pub started: SystemTime,
}

pub struct ServedModel {
    pub name: String,
    pub config: WorkerConfig,
    /// What the executor knows it by.
    pub index: usize,
    pub executor: Arc<dyn Executor>,
}

impl Models {
    pub fn new(configs: Vec<ModelConfig>, executor: Arc<dyn Executor>) -> Self {
        let metrics = Metrics::new(configs.iter().map(|model| &*model.name));
        let served = |(index, model): (usize, ModelConfig)| {
            let executor = Arc::clone(&executor);
            Arc::new(ServedModel {
                name: model.name,
                config: model.worker,
                index,
                executor,
            })
        };
        Self {
            metrics: metrics.into(),
            all: configs.into_iter().enumerate().map(served).collect(),
            started: SystemTime::now(),
        }
    }

    pub fn find(&self, name: &str) -> Result<&Arc<ServedModel>, ApiError> {
        let names = Vec::from_iter(self.all.iter().map(|model| &*model.name));
        Ok(&self.all[names::choose(&names, name)?])
    }
}

impl ServedModel {
    pub fn status(&self) -> Status {
        self.executor.status(self.index)
    }
}
