//! The scheduler as the routes use it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use llama_hip::worker::{Request, RequestError, encode};

use super::loading::Scheduler;
use super::model::ManagedModel;
use super::{eviction, retry};
use crate::config::ModelConfig;
use crate::executor::{Executor, Reports, Status};

struct ScheduledModel {
    scheduler: Arc<Scheduler>,
    model: Arc<ManagedModel>,
}

impl Scheduler {
    /// Takes a model on, and loads nothing.
    pub fn admit(self: &Arc<Self>, config: &ModelConfig) -> Arc<dyn Executor> {
        let model = Arc::new(ManagedModel::new(config));
        self.models().push(Arc::clone(&model));
        Arc::new(ScheduledModel {
            scheduler: Arc::clone(self),
            model,
        })
    }
}

impl Executor for ScheduledModel {
    fn submit(&self, request: &Request) -> Reports {
        let (scheduler, model) = (Arc::clone(&self.scheduler), Arc::clone(&self.model));
        retry::reports(scheduler, model, encode(request))
    }

    fn status(&self) -> Status {
        let ready = self.model.ready();
        Status {
            ready,
            ..self.model.status().clone()
        }
    }

    fn load(&self) -> BoxFuture<'_, Result<(), RequestError>> {
        Box::pin(self.scheduler.preload(&self.model))
    }

    fn unload(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if let Some(worker) = self.model.latest_worker() {
                eviction::close(&self.model, &worker, async {}).await;
                worker.gone().await;
            }
        })
    }

    fn keep_alive(&self, time: Duration) {
        (self.model.worker()).inspect(|worker| worker.set_keep_alive(time));
    }

    fn retire(self: Arc<Self>) {
        self.model.retire();
        tokio::spawn(async move {
            // A load that is under way holds the gate. Its memory counts until it is given back.
            drop(self.model.gate.lock().await);
            self.unload().await;
            (self.scheduler.models()).retain(|model| !Arc::ptr_eq(model, &self.model));
        });
    }
}
