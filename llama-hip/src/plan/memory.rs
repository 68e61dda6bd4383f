//! A model's memory plan, and the contexts that are made under it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::estimator::SMALLEST_CONTEXT;
use super::layout::Layout;
use super::state_buffer::{CachePolicy, StateBuffer};
use super::tracker::MemoryTracker;
use crate::lock::lock;
use crate::native::{self, Context, ContextParams, Decoder};
use crate::weights::Files;
use crate::weights::Weights;
use crate::{Error, Fit, Result, Shortfall};

pub(crate) struct MemoryPlan {
    /// For one sequence of the full context size.
    pub(crate) context: ContextParams,
    /// Whether all that the plan may take counts as in use.
    pub(crate) is_reserved: bool,
    pub(crate) is_mapped: bool,
    pub(crate) files: Arc<Files>,
    pub(crate) tracker: Arc<MemoryTracker>,
    /// A context that waits for its next use, and is evicted for any other.
    pub(crate) idle: Mutex<Option<(Context, Lease)>>,
}

/// A context's place in the plan, which is free again when this is dropped.
pub(crate) struct Lease {
    number: u64,
    params: ContextParams,
    model: Arc<native::Model>,
    tracker: Arc<MemoryTracker>,
}

impl MemoryPlan {
    pub(crate) fn layout(&self) -> &Layout {
        &self.tracker.layout
    }

    /// Fails if a file that the weights are mapped from has been overwritten.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.files.check()
    }

    /// The bytes in use, and those of them that are mapped from the model's file.
    pub(crate) fn in_use(&self) -> (u64, u64) {
        let (all, host_weights) = self.tracker.in_use();
        let planned = self.layout().needs.iter().sum::<u64>() * u64::from(self.is_reserved);
        (all.max(planned), host_weights * u64::from(self.is_mapped))
    }

    /// Keeps a context whose sequences are empty, or none, and gives the one that was kept.
    pub(crate) fn swap_idle(&self, context: Option<(Context, Lease)>) -> Option<(Context, Lease)> {
        let mut idle = lock(&self.idle);
        std::mem::replace(&mut idle, context)
    }

    /// Takes room for a context, out of what the contexts that are alive have left.
    pub(crate) fn lease(&self, weights: &Weights, params: ContextParams) -> Result<Lease> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        self.check_files()?;
        if !weights.native.is_single_stage() {
            return Err(Error::Unsupported {
                action: "run: it is an encoder-decoder or diffusion model",
                fix: "use a decoder-only language model or an embedding model",
            });
        }
        self.swap_idle(None);
        let lease = Lease {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            params,
            model: Arc::clone(&weights.native),
            tracker: Arc::clone(&self.tracker),
        };
        let others = lease.enter(params);
        check(params, |params| {
            self.tracker.shortfall(&others, None, params, 0)
        })?;
        Ok(lease)
    }

    /// Whether a context is within the budget, and there is room for it now.
    pub(crate) fn has_room(&self, params: ContextParams) -> bool {
        self.shortfall(params).is_none()
    }

    /// The context of an engine for `parallel` requests: a slot each of the size that was set, or else
    /// the largest pool that fits, for `sequences`. The budget counts too.
    #[cfg(feature = "engine")]
    pub(crate) fn engine_context(
        &self,
        parallel: usize,
        sequences: usize,
    ) -> Result<ContextParams> {
        let layout = self.layout();
        let params = if layout.is_fixed {
            self.context.sized(parallel, self.context.cells)
        } else {
            let wanted = super::wanted_pool(parallel, layout.longest, self.is_reserved);
            layout.largest_pool(self.context, sequences, wanted)
        };
        let first = params.sized(params.sequences, layout.sizes(params).least(0));
        check(first.modest(), |params| self.shortfall(params)).map(|()| params)
    }

    fn shortfall(&self, params: ContextParams) -> Option<Shortfall> {
        self.swap_idle(None);
        let others: Vec<_> = self.tracker.alive().values().copied().collect();
        (self.tracker.over_budget(params))
            .or_else(|| self.tracker.shortfall(&others, None, params, 0))
    }
}

impl Lease {
    pub(crate) fn params(&self) -> ContextParams {
        self.params
    }

    /// Takes RAM for a state of this context, if the plan has that to spare.
    pub(crate) fn store(&self, bytes: usize, policy: CachePolicy) -> Option<StateBuffer> {
        let margin = match policy {
            CachePolicy::LeaveAsMuch => self.tracker.stored.load(Ordering::Relaxed) + bytes as u64,
            CachePolicy::TakeAll => 0,
        };
        let others = self.enter(self.params);
        let has_room = (self.tracker).has_spare(&others, self.params, bytes as u64 + margin);
        has_room.then(|| StateBuffer::new(&self.tracker, bytes))?
    }

    /// Records its size, and gives the others'. It goes in before it is checked, so that of two
    /// threads the later counts the earlier.
    fn enter(&self, params: ContextParams) -> Vec<ContextParams> {
        let mut alive = self.tracker.alive();
        alive.remove(&self.number);
        let others = alive.values().copied().collect();
        alive.insert(self.number, params);
        others
    }

    /// Makes it the room for a context that is to replace its present one, and says whether the
    /// host has `spare` bytes beside that. Nothing changes if it fails.
    pub(crate) fn change(&mut self, params: ContextParams, spare: usize) -> Result<bool> {
        let (others, old) = (self.enter(params), Some(self.params));
        let shortfall = |params, spare| self.tracker.shortfall(&others, old, params, spare);
        let has_spare = shortfall(params, spare as u64).is_none();
        if !has_spare {
            check(params, |params| shortfall(params, 0)).inspect_err(|_| {
                self.enter(self.params);
            })?;
        }
        self.params = params;
        Ok(has_spare)
    }

    /// Allocates the context that it has room for, with any draft head.
    pub(crate) fn new_decoder(&self) -> Result<Decoder> {
        Ok(Decoder::new(self.new_context()?, self.params))
    }

    /// Allocates the context that it has room for.
    pub(crate) fn new_context(&self) -> Result<Context> {
        let params = self.params;
        Context::new(&self.model, params).map_err(|failure| {
            if !failure.is_out_of_memory {
                return Error::inference(failure);
            }
            // Only a GPU is tried: RAM is promised beyond what exists, and using it ends the process.
            let fits = |smaller: &ContextParams| {
                params.on_gpu && Context::new(&self.model, *smaller).is_ok()
            };
            let would_fit = halvings(params).find(fits).map(as_fit);
            self.tracker.limits().refused(failure, would_fit)
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.tracker.alive().remove(&self.number);
    }
}

/// Makes a context's shortfall an error that says what would fit.
fn check(
    params: ContextParams,
    shortfall: impl Fn(ContextParams) -> Option<Shortfall>,
) -> Result<()> {
    let Some(mut found) = shortfall(params) else {
        return Ok(());
    };
    let fits = |smaller: &ContextParams| shortfall(*smaller).is_none();
    found.would_fit = halvings(params).find(fits).map(as_fit);
    Err(Error::OutOfMemory(Box::new(found)))
}

fn halvings(params: ContextParams) -> impl Iterator<Item = ContextParams> {
    let halve = |params: &ContextParams| {
        Some(params.halved()).filter(|half| half.cells_each() >= SMALLEST_CONTEXT)
    };
    std::iter::successors(halve(&params), halve)
}

fn as_fit(params: ContextParams) -> Fit {
    Fit {
        gpu_layers: None,
        context_size: params.cells_each(),
    }
}
