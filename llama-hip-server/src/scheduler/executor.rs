//! The scheduler as the routes use it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use llama_hip::worker::{Request, RequestError, encode};

use super::loading::Scheduler;
use super::{eviction, retry};
use crate::executor::{Executor, Reports, Status};

impl Executor for Scheduler {
    fn submit(self: Arc<Self>, model: usize, request: &Request) -> Reports {
        let model = Arc::clone(&self.models[model]);
        retry::reports(self, model, encode(request))
    }

    fn status(&self, model: usize) -> Status {
        let ready = self.models[model].ready();
        Status {
            ready,
            ..self.models[model].status().clone()
        }
    }

    fn load(self: Arc<Self>, model: usize) -> BoxFuture<'static, Result<(), RequestError>> {
        Box::pin(async move { self.preload(&self.models[model]).await })
    }

    fn unload(&self, model: usize) -> BoxFuture<'_, ()> {
        let model = &self.models[model];
        Box::pin(async move {
            if let Some(worker) = model.latest_worker() {
                eviction::close(model, &worker, async {}).await;
                worker.gone().await;
            }
        })
    }

    fn keep_alive(&self, model: usize, time: Duration) {
        self.models[model]
            .worker()
            .inspect(|worker| worker.set_keep_alive(time));
    }
}
