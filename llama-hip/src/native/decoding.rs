//! Starting a context's batches.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ggml_hip_sys::raw;

use super::context::is_cancelled;
use super::pending_save::PendingSave;
use super::{Batch, Context, Failure};
use crate::Cancel;

const LOOKUPS_PER_THREAD: usize = 128;

/// What may end a batch early.
#[derive(Clone, Copy, Default)]
pub(crate) struct Interrupt<'a> {
    pub(crate) cancel: Option<&'a Cancel>,
    /// A GPU heeds it only if it gets a batch in parts, and is waited for before each. This is one's share of the batch.
    pub(crate) part: Option<f32>,
}

impl Context {
    /// llama.cpp aborts on any other.
    fn has_room_for(&self, batch: &Batch) -> bool {
        batch.len() <= self.batch_limit()
            && batch.outputs().count() <= self.max_outputs
            && batch.sequences().all(|sequence| sequence < self.sequences)
    }

    fn prepare_for(&mut self, batch: &Batch) -> Result<(), Failure> {
        self.outputs.clear();
        if !self.has_room_for(batch) {
            return Err(Failure::new("the batch does not fit the context"));
        }
        if self.all_on_gpu {
            // Each further thread is started for this batch alone.
            let threads = batch
                .len()
                .div_ceil(LOOKUPS_PER_THREAD)
                .clamp(1, self.threads) as i32;
            // SAFETY: the context is live, and has no pool to outnumber.
            let limit = |_: &raw::Shim| unsafe {
                self.llama()
                    .llama_set_n_threads(self.raw(), threads, threads)
            };
            self.model.native.call(limit);
        }
        Ok(())
    }

    /// Starts the batch. A GPU may still be computing it on return.
    pub(crate) fn decode(
        &mut self,
        batch: &Batch,
        interrupt: Interrupt<'_>,
    ) -> Result<(), Failure> {
        // SAFETY: no hidden states are asked for.
        unsafe { self.decode_keeping(batch, interrupt, &mut []) }
    }

    /// Whether the last batch's hidden states stay where they are until `next` ends.
    pub(super) fn keeps_hidden_states_for(&self, next: &Batch) -> bool {
        self.has_room_for(next) && self.outputs.len().max(next.outputs().count()) <= 1
    }

    /// The same as `decode`. Once the batch is under way, `hidden_states` gets the first of the last one's.
    ///
    /// # Safety
    ///
    /// If it asks for any, the last batch gave so many, and [keeps them](Self::keeps_hidden_states_for).
    pub(super) unsafe fn decode_keeping(
        &mut self,
        batch: &Batch,
        Interrupt { cancel, part }: Interrupt<'_>,
        hidden_states: &mut [f32],
    ) -> Result<(), Failure> {
        self.prepare_for(batch)?;
        let (context, watched) = (self.raw(), Arc::as_ptr(&self.watched).cast_mut().cast());
        let saves = std::mem::take(&mut self.saves);
        let raw_saves = Vec::from_iter(saves.iter().map(PendingSave::raw));
        let started = batch.with_raw(|batch| {
            // SAFETY: the context is live and ours alone, and has `watched` and these saves; llama.cpp
            // copies what it needs from the batch; the rest is the caller's promise.
            self.start(cancel, |shim| unsafe {
                if part.is_none() && saves.is_empty() && hidden_states.is_empty() {
                    return shim.lh_decode(context, batch);
                }
                shim.lh_decode_paced(
                    context,
                    batch,
                    part.filter(|share| share.is_finite()).unwrap_or(0.0),
                    Some(is_cancelled),
                    watched,
                    raw_saves.as_ptr(),
                    raw_saves.len(),
                    hidden_states.as_mut_ptr(),
                    hidden_states.len(),
                )
            })
        });
        self.saves = saves;
        started?;
        self.outputs.extend(batch.outputs());
        Ok(())
    }

    /// Starts a draft head's batch. Each token comes with the hidden state of the one before it.
    pub(super) fn decode_after(&mut self, batch: &Batch, states: &[&[f32]]) -> Result<(), Failure> {
        self.prepare_for(batch)?;
        let width = self.hidden_width();
        if states.len() != batch.len() || states.iter().any(|state| state.len() != width) {
            return Err(Failure::new("the hidden states do not fit the batch"));
        }
        let states = Vec::from_iter(states.iter().map(|state| state.as_ptr()));
        let context = self.raw();
        batch.with_raw(|batch| {
            // SAFETY: the context is live and ours alone, and each token has a state, which llama.cpp copies.
            self.start(None, |shim| unsafe {
                shim.lh_head_decode(context, batch, states.as_ptr())
            })
        })?;
        self.outputs.extend(batch.outputs());
        Ok(())
    }

    /// Waits for the last batch, and gives its first `count` hidden states.
    ///
    /// # Safety
    ///
    /// That batch gave at least so many: see `lh_head_new`.
    pub(super) unsafe fn hidden_states(&mut self, count: usize) -> Result<&[f32], Failure> {
        // SAFETY: the context is live.
        let find = |shim: &raw::Shim| unsafe { shim.lh_hidden_states(self.raw()).cast_mut() };
        let first = self.native().pointer(find)?;
        // SAFETY: they lie in a host buffer that only a call through `&mut self` touches again.
        Ok(unsafe { std::slice::from_raw_parts(first.as_ptr(), count * self.hidden_width()) })
    }

    /// Runs a shim function that starts a batch.
    pub(super) fn start(
        &mut self,
        cancel: Option<&Cancel>,
        decode: impl FnOnce(&raw::Shim) -> bool,
    ) -> Result<(), Failure> {
        self.outputs.clear();
        self.finish_saves();
        let watched = &self.watched;
        let cancel = cancel.map_or(ptr::null(), ptr::from_ref);
        watched.cancel.store(cancel.cast_mut(), Ordering::Release);
        let decoded = self.model.native.check(decode);
        self.model.progress.fetch_add(1, Ordering::Relaxed);
        watched.cancel.store(ptr::null_mut(), Ordering::Release);
        let is_cancelled = watched.has_aborted.swap(false, Ordering::AcqRel);
        decoded.map_err(|failure| Failure {
            is_cancelled,
            ..failure
        })
    }
}
