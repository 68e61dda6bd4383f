//! Which loaded model gives way to another, and whether any should.

use std::sync::Arc;

use futures_util::future::select_all;
use llama_hip::RemoteDevice;

use super::link::Link;
use super::served::Served;
use crate::serve::blocking::blocking;
use crate::serve::wire::DryRun;

/// A model that holds memory, and its worker.
pub type Resident<'a> = (&'a Served, Arc<Link>);

/// What stands between a model and its RPC servers.
#[derive(Default)]
pub struct Conflict<'a> {
    pub holders: Vec<Resident<'a>>,
    /// As the model's flags name them.
    servers: Vec<String>,
}

impl<'a> Conflict<'a> {
    pub async fn find(model: &Served, others: &[Resident<'a>]) -> Self {
        let mut conflict = Self::default();
        if others.iter().all(|(_, link)| link.card.servers.is_empty()) {
            return conflict;
        }
        for typed in &model.spec.worker.flags.loading.rpc {
            let name = typed.clone();
            // The load will say what is wrong with an address.
            let Ok(Some(address)) = blocking(move || Ok(RemoteDevice::resolve(&name).ok())).await
            else {
                continue;
            };
            let holds = |(_, link): &&Resident<'_>| link.card.servers.contains(&address);
            if let Some(holder) = others.iter().find(holds) {
                conflict.holders.push(holder.clone());
                conflict.servers.push(typed.clone());
            }
        }
        conflict
    }

    /// What a worker must know to tell whether evicting `others` would be of use.
    pub fn dry_run(&self, model: &Served, others: &[Resident<'_>]) -> DryRun {
        let flags = &model.spec.worker.flags;
        let has_untried_parts = (flags.template.names_a_file() || flags.loading.draft.is_some())
            && !model.has_ever_loaded();
        DryRun {
            released: others.iter().map(|(_, link)| link.memory().bytes).sum(),
            held_servers: self.servers.clone(),
            is_gpu_taken: others.iter().any(|(_, link)| link.card.offloaded > 0.0),
            is_thorough: has_untried_parts || model.status().next_try.is_some(),
        }
    }
}

/// Evicts the one that has been idle longest, or else the first to fall idle. Gives its name.
pub async fn evict_first_idle<'a>(mut candidates: Vec<Resident<'a>>) -> &'a str {
    candidates.sort_by_cached_key(|(_, link)| {
        let idle_since = link.idle_since();
        (link.is_open(), idle_since.is_none(), idle_since)
    });
    let closing = candidates.iter().map(|(model, link)| {
        // It takes new requests for as long as it is busy anyway, but not so as to stay busy for ever.
        Box::pin(close(model, link, link.present_tasks_done()))
    });
    let (_, index, _) = select_all(closing).await;
    let (model, link) = &candidates[index];
    link.gone().await;
    model.name()
}

/// From `start` on, new requests wait at the model's door while it finishes the rest.
pub async fn close(model: &Served, link: &Link, start: impl Future<Output = ()>) {
    let draining = async {
        start.await;
        let _door = model.door.lock().await;
        link.close_when_idle().await;
    };
    // Once it has closed, the door may be held by a load that waits for our caller's turn.
    tokio::select! {
        () = draining => {}
        () = link.closed() => {}
    }
}
