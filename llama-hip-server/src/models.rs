//! The served models, as the routes see them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use llama_hip::worker::WorkerConfig;

use crate::config::{Config, Discover, ModelConfig};
use crate::error::ApiError;
use crate::executor::{Executor, Status};
use crate::metrics::Metrics;
use crate::names;

/// How long a request for a known model trusts the last discovery.
const FRESH: Duration = Duration::from_secs(1);

/// Gives a model its executor.
pub type Admit = Box<dyn Fn(&ModelConfig) -> Arc<dyn Executor> + Send + Sync>;

/// The state of the router.
pub struct Models {
    pub metrics: Arc<Metrics>,
    pub started: SystemTime,
    list: Mutex<List>,
    /// How many models the configuration names. They come first, and stay.
    named: usize,
    discover: Option<Discover>,
    /// When the last discovery began. It is held during one.
    discovered: Arc<tokio::sync::Mutex<Instant>>,
    admit: Admit,
}

struct List {
    served: Vec<Arc<ServedModel>>,
    /// Those that were served, and no longer are.
    removed: BTreeSet<String>,
}

pub struct ServedModel {
    pub name: String,
    pub config: WorkerConfig,
    pub executor: Arc<dyn Executor>,
}

impl Models {
    /// It blocks while the first discovery runs.
    pub fn new(config: &Config, admit: Admit) -> Self {
        let served = config.models.iter().map(|it| ServedModel::new(it, &admit));
        let mut models = Self {
            metrics: Metrics::new([].into_iter()).into(),
            started: SystemTime::now(),
            list: Mutex::new(List {
                served: served.collect(),
                removed: BTreeSet::new(),
            }),
            named: config.models.len(),
            discover: config.discover.clone(),
            discovered: Arc::new(Instant::now().into()),
            admit,
        };
        models.rediscover();
        models.metrics = Metrics::new(models.known().iter().map(|model| &*model.name)).into();
        models
    }

    /// As of now. It may block.
    pub fn current(&self) -> Vec<Arc<ServedModel>> {
        self.refresh(Duration::ZERO);
        self.known()
    }

    /// As of the last discovery, for a caller that must not wait. The next such call is up to date.
    pub fn recent(self: &Arc<Self>) -> Vec<Arc<ServedModel>> {
        if let Ok(mut began) = Arc::clone(&self.discovered).try_lock_owned()
            && self.discover.is_some()
            && began.elapsed() >= FRESH
        {
            let models = Arc::clone(self);
            tokio::task::spawn_blocking(move || {
                *began = Instant::now();
                models.rediscover();
            });
        }
        self.known()
    }

    pub fn removed(&self) -> BTreeSet<String> {
        self.list().removed.clone()
    }

    /// It may block.
    pub fn find(&self, name: &str) -> Result<Arc<ServedModel>, ApiError> {
        let is_known = self.list().served.iter().any(|model| model.name == name);
        self.refresh(if is_known { FRESH } else { Duration::ZERO });
        let (served, removed) = (self.known(), self.removed());
        let names = Vec::from_iter(served.iter().map(|model| &*model.name));
        Ok(Arc::clone(&served[names::choose(&names, &removed, name)?]))
    }

    fn known(&self) -> Vec<Arc<ServedModel>> {
        self.list().served.clone()
    }

    fn list(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Callers that wait together share one discovery.
    fn refresh(&self, max_age: Duration) {
        if self.discover.is_none() {
            return;
        }
        let (asked, mut began) = (Instant::now(), self.discovered.blocking_lock());
        if *began + max_age <= asked {
            *began = Instant::now();
            self.rediscover();
        }
    }

    fn rediscover(&self) {
        let found = match self.discover.as_ref().map(|discover| discover.0()) {
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                return tracing::warn!("the list of models stays as it is: {error}");
            }
            None => return,
        };
        let mut list = self.list();
        let mut earlier = list.served.split_off(self.named);
        for config in &found {
            let is_it = |model: &Arc<ServedModel>| model.name == config.name;
            if !list.served.iter().any(is_it) {
                let kept = earlier.iter().position(is_it).map(|at| earlier.remove(at));
                list.removed.remove(&config.name);
                (list.served).push(kept.unwrap_or_else(|| ServedModel::new(config, &self.admit)));
            }
        }
        for model in earlier {
            tracing::info!("{} is no longer served", model.name);
            list.removed.insert(model.name.clone());
            Arc::clone(&model.executor).retire();
        }
    }
}

impl ServedModel {
    fn new(config: &ModelConfig, admit: &Admit) -> Arc<Self> {
        Arc::new(Self {
            name: config.name.clone(),
            config: config.worker.clone(),
            executor: admit(config),
        })
    }

    pub fn status(&self) -> Status {
        self.executor.status()
    }
}
