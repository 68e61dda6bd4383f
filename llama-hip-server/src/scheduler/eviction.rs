//! Which loaded model is evicted for another, and whether any should be.

use std::sync::Arc;

use futures_util::future::select_all;
use llama_hip::RemoteDevice;
use llama_hip::worker::{DryRun, RequestError, WorkerHandle, blocking};

use super::model::ManagedModel;

/// A model that holds memory, and its worker.
pub type Resident = (Arc<ManagedModel>, Arc<WorkerHandle>);

/// What stands between a model and its RPC servers.
#[derive(Default)]
pub struct Conflict {
    pub holders: Vec<Resident>,
    /// As the model's options name them.
    servers: Vec<String>,
}

impl Conflict {
    pub async fn find(model: &ManagedModel, others: &[Resident]) -> Self {
        let mut conflict = Self::default();
        if others
            .iter()
            .all(|(_, worker)| worker.info.servers.is_empty())
        {
            return conflict;
        }
        for typed in model.config.rpc_servers() {
            let name = typed.clone();
            // The load will say what is wrong with an address.
            let Ok(Some(address)) =
                blocking(move || Ok::<_, RequestError>(RemoteDevice::resolve(&name).ok())).await
            else {
                continue;
            };
            let holds = |(_, worker): &&Resident| worker.info.servers.contains(&address);
            if let Some(holder) = others.iter().find(holds) {
                conflict.holders.push(holder.clone());
                conflict.servers.push(typed.clone());
            }
        }
        conflict
    }

    /// What a worker must know to tell whether evicting `others` would be of use.
    pub fn dry_run(&self, model: &ManagedModel, others: &[Resident]) -> DryRun {
        let has_untried_parts =
            model.config.has_unplanned_parts() && model.latest_worker().is_none();
        DryRun {
            released: others.iter().map(|(_, worker)| worker.memory().bytes).sum(),
            held_servers: self.servers.clone(),
            is_gpu_taken: others
                .iter()
                .any(|(_, worker)| !worker.info.placement.accelerators().is_empty()),
            is_thorough: has_untried_parts || model.status().next_try.is_some(),
        }
    }
}

/// Evicts the one that has been idle longest, or else the first to fall idle. Gives its name.
pub async fn evict_first_idle(mut candidates: Vec<Resident>) -> String {
    candidates.sort_by_cached_key(|(_, worker)| {
        let idle_since = worker.idle_since();
        (worker.is_open(), idle_since.is_none(), idle_since)
    });
    let closing = candidates.iter().map(|(model, worker)| {
        // It takes new requests for as long as it is busy anyway, but not so as to stay busy for ever.
        Box::pin(close(model, worker, worker.present_requests_done()))
    });
    let (_, index, _) = select_all(closing).await;
    let (model, worker) = &candidates[index];
    worker.gone().await;
    model.name.clone()
}

/// From `start` on, new requests wait at the model's gate while it finishes the rest.
pub async fn close(model: &ManagedModel, worker: &WorkerHandle, start: impl Future<Output = ()>) {
    let draining = async {
        start.await;
        let _gate = model.gate.lock().await;
        worker.close_when_idle().await;
    };
    // Once it has closed, the gate may be held by a load that waits for our caller's turn.
    tokio::select! {
        () = draining => {}
        () = worker.closed() => {}
    }
}
