//! The contexts that are alive, and whether there is room for another.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::layout::Layout;
use super::limits::{Limits, less, plus};
use crate::device::{self, Host};
use crate::lock::lock;
use crate::native::{ContextParams, Purpose};
use crate::{MetadataValue, ModelInfo, Shortfall};

pub(crate) struct MemoryTracker {
    pub(crate) layout: Layout,
    host: Host,
    /// By their indices. A remote device has none.
    gpus: Vec<Option<usize>>,
    /// What each token of a batch to embed gives back. llama.cpp does not measure this.
    output_bytes: u64,
    alive: Mutex<BTreeMap<u64, ContextParams>>,
    /// The bytes of all the states that are kept in RAM.
    pub(crate) stored: AtomicU64,
    /// The RAM of a checkpoint that has gone, since new pages take longer to map than a GPU to fill them.
    pub(super) recycled: Mutex<Vec<u8>>,
}

impl MemoryTracker {
    pub(crate) fn new(layout: Layout, host: Host, info: &ModelInfo) -> Self {
        let causal = info.get(&format!("{}.attention.causal", info.architecture()));
        let logits = match causal {
            Some(MetadataValue::Bool(false)) => 0,
            _ => info.vocabulary_size() as u64,
        };
        Self {
            gpus: layout.devices.iter().map(|device| device.gpu).collect(),
            layout,
            host,
            output_bytes: 4 * (logits + u64::from(info.embedding_length().unwrap_or(0))),
            alive: Mutex::default(),
            stored: AtomicU64::new(0),
            recycled: Mutex::default(),
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.layout.limits
    }

    /// By the numbers of their leases.
    pub(crate) fn alive(&self) -> MutexGuard<'_, BTreeMap<u64, ContextParams>> {
        lock(&self.alive)
    }

    /// Comes before any measurement of the context, which would abort.
    fn over_cell_limit(&self, context: ContextParams) -> Option<Shortfall> {
        self.layout.cell_limit.shortfall(rounded(context))
    }

    /// Why the model and this context alone are past the user's budget.
    pub(crate) fn over_budget(&self, context: ContextParams) -> Option<Shortfall> {
        let limits = Some(self.limits()).filter(|limits| limits.has_budget())?;
        limits.over_budget(&self.ceiling(context))?;
        (self.over_cell_limit(context)).or_else(|| limits.over_budget(&self.total(context)))
    }

    /// Whether the host has `bytes` more beside the contexts, and a budget has them beside `own`.
    pub(crate) fn has_spare(
        &self,
        others: &[ContextParams],
        own: ContextParams,
        bytes: u64,
    ) -> bool {
        let stored = self.on_host(self.stored.load(Ordering::Relaxed).saturating_add(bytes));
        let limits = Some(self.limits()).filter(|limits| limits.has_budget());
        (limits.and_then(|limits| limits.over_budget(&plus(&self.total(own), 1, &stored))))
            .or_else(|| self.shortfall(others, Some(own), own, bytes))
            .is_none()
    }

    /// Why `new`, and `spare` bytes on the host, cannot take the place of `old` beside `others`.
    pub(crate) fn shortfall(
        &self,
        others: &[ContextParams],
        old: Option<ContextParams>,
        new: ContextParams,
        spare: u64,
    ) -> Option<Shortfall> {
        if let Some(shortfall) = self.over_cell_limit(new) {
            return Some(shortfall);
        }
        let stored = self.on_host(self.stored.load(Ordering::Relaxed));
        let mut free = vec![None; self.gpus.len()];
        free.push(self.host.room());
        let spare = self.on_host(spare);

        // Most contexts fit with room to spare, and need no measurement.
        let add_ceiling = |sum: Vec<u64>, &other| plus(&sum, 1, &self.ceiling(other));
        let before = others.iter().fold(stored.clone(), add_ceiling);
        let after = plus(&add_ceiling(before.clone(), &new), 1, &spare);
        self.limits().later_shortfall(&before, &after, &free)?;

        let rest = self.with_contexts(plus(self.weights(), 1, &stored), others);
        let before = self.with_contexts(rest.clone(), old.as_slice());
        let after = plus(&self.with_contexts(rest, &[new]), 1, &spare);
        let shortfall = self.limits().later_shortfall(&before, &after, &free)?;
        if self.gpus.iter().all(Option::is_none) {
            return Some(shortfall);
        }
        let now = device::gpus().unwrap_or_default();
        for (free, &index) in free.iter_mut().zip(&self.gpus) {
            *free = index.and_then(|index| now.get(index)?.memory_free());
        }
        self.limits().later_shortfall(&before, &after, &free)
    }

    /// What the weights and the contexts that are alive take, and how much of that is weights on the host.
    pub(crate) fn in_use(&self) -> (u64, u64) {
        let (weights, alive) = (
            self.weights(),
            Vec::from_iter(self.alive().values().copied()),
        );
        let all = self.with_contexts(weights.to_vec(), &alive);
        (all.iter().sum(), weights[self.gpus.len()])
    }

    /// `bytes`, and what each of `contexts` takes beyond the weights.
    fn with_contexts(&self, bytes: Vec<u64>, contexts: &[ContextParams]) -> Vec<u64> {
        let weights = self.weights();
        let add = |sum: Vec<u64>, &other| plus(&sum, 1, &less(&self.total(other), weights));
        contexts.iter().fold(bytes, add)
    }

    fn on_host(&self, bytes: u64) -> Vec<u64> {
        self.gpus.iter().map(|_| 0).chain([bytes]).collect()
    }

    fn with_outputs(&self, bytes: &[u64], context: ContextParams) -> Vec<u64> {
        match context.purpose {
            Purpose::Generate => bytes.to_vec(),
            Purpose::Embed { batch, .. } => plus(bytes, batch, &self.on_host(self.output_bytes)),
        }
    }

    /// No less than the weights and `context` take, from what the plan measured.
    fn ceiling(&self, context: ContextParams) -> Vec<u64> {
        let Layout { needs, .. } = &self.layout;
        let mut bytes = plus(needs, multiple(context, self.layout.context) - 1, needs);
        bytes[0] = bytes[0].saturating_add(context.expert_cache.bytes);
        // The outputs are also computed somewhere, which the plan did for one token.
        let computed = match context.purpose {
            Purpose::Generate => bytes,
            Purpose::Embed { batch, .. } => {
                plus(&bytes, batch, &vec![self.output_bytes; bytes.len()])
            }
        };
        self.with_outputs(&computed, context)
    }

    fn weights(&self) -> &[u64] {
        &self.layout.weights
    }

    fn total(&self, context: ContextParams) -> Vec<u64> {
        self.with_outputs(&self.layout.needs_with(rounded(context)), context)
    }
}

/// How many times larger than `planned` a context can be. An encoder's attention is the square of its batch.
fn multiple(context: ContextParams, planned: ContextParams) -> usize {
    let sequences = match context.purpose {
        Purpose::Generate => context.sequences.div_ceil(planned.sequences),
        Purpose::Embed { .. } => 1,
    };
    let batch = context.batch().div_ceil(planned.batch());
    // In a pool, attention's mask spans all the sequences.
    let cells = (context.cells.div_ceil(planned.cells))
        .max(context.cells_each().div_ceil(planned.cells_each()));
    cells.max(sequences).saturating_mul(batch.saturating_pow(2))
}

/// Texts have every length and number, so their contexts are measured in steps.
fn rounded(context: ContextParams) -> ContextParams {
    let Purpose::Embed { pooling, batch } = context.purpose else {
        return context;
    };
    let round = |count: usize| count.next_multiple_of(count.next_power_of_two().div_ceil(8));
    ContextParams {
        purpose: Purpose::Embed {
            pooling,
            batch: round(batch),
        },
        cells: round(context.cells),
        sequences: context.sequences.next_power_of_two(),
        ..context
    }
}
