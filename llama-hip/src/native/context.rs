//! A context: the model's memory of some sequences, and the threads that compute on it.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Arc, Mutex};

use ggml_hip_sys::raw;

use super::pending_save::{PendingSave, SaveBuffer};
use super::{ContextParams, Extent, Failure, Model, Native, Pooled, Pooling};
use crate::Cancel;
use crate::lock::lock;

struct ThreadPool(Native, NonNull<raw::ggml_threadpool>);

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // SAFETY: the context that used the pool is freed before its fields are.
        self.0
            .call(|shim| unsafe { shim.lh_threadpool_free(self.1.as_ptr()) });
    }
}

pub(crate) struct Context {
    pointer: NonNull<raw::llama_context>,
    pub(super) sequences: usize,
    pub(super) max_outputs: usize,
    pub(super) threads: usize,
    pub(super) all_on_gpu: bool,
    can_skip_foreign_cells: bool,
    /// The batch indices that have output after the last `decode`.
    pub(super) outputs: Vec<i32>,
    /// What [`scale_rope`](Self::scale_rope) was last given.
    rope_tokens: Option<usize>,
    /// A batch of tokens copies them on its way, and whatever else changes the memory finishes them first.
    pub(super) saves: Vec<PendingSave>,
    /// Shared, not boxed, since C++ holds its address while `self` moves.
    pub(super) watched: Arc<Watched>,
    /// `None` where the CPU only looks up embeddings: a pool's threads would all wake for each token.
    pool: Option<ThreadPool>,
    pub(super) model: Arc<Model>,
}

// SAFETY: llama.cpp ties no context to a thread: its GPU back ends select their device on each call.
unsafe impl Send for Context {}

#[derive(Default)]
pub(super) struct Watched {
    /// Null outside `start`.
    pub(super) cancel: AtomicPtr<Cancel>,
    /// Kept here, as the `Cancel` may be reset before `start` returns.
    pub(super) has_aborted: AtomicBool,
}

pub(super) unsafe extern "C" fn is_cancelled(watched: *mut c_void) -> bool {
    // SAFETY: this is `Context::watched`, which outlives the context. It points at a `Cancel` only
    // during `start`, which borrows that, and returns after all work on the CPU is done.
    let (watched, cancel) = unsafe {
        let watched = &*watched.cast::<Watched>();
        (watched, watched.cancel.load(Ordering::Acquire).as_ref())
    };
    let aborts = cancel.is_some_and(Cancel::is_cancelled);
    if aborts {
        watched.has_aborted.store(true, Ordering::Release);
    }
    aborts
}

impl Context {
    pub(crate) fn new(model: &Arc<Model>, params: ContextParams) -> Result<Self, Failure> {
        let native = model.native;
        let threads = params.threads.try_into().unwrap_or(i32::MAX);
        // SAFETY: the shim checks the count.
        let start = || native.pointer(|shim| unsafe { shim.lh_threadpool_new(threads) });
        let pool = (!params.all_on_gpu).then(start).transpose()?;
        let pool = pool.map(|pool| ThreadPool(native, pool));
        // SAFETY: the model is live, and the context keeps it so.
        let mut context = Self::create(model, params, |shim, params| unsafe {
            shim.lh_context_new(model.pointer.as_ptr(), params)
        })?;
        context.pool = pool;
        // SAFETY: the pool is its own.
        unsafe { context.share_threads_of(&context) };
        if !model.adapters.is_empty() {
            let (mut adapters, mut scales): (Vec<_>, Vec<_>) = model
                .adapters
                .iter()
                .map(|&(adapter, scale)| (adapter.as_ptr(), scale))
                .unzip();
            // SAFETY: the adapters belong to this model, and the two lists have one length.
            native.check(|shim| unsafe {
                shim.lh_context_set_adapters(
                    context.raw(),
                    adapters.as_mut_ptr(),
                    scales.as_mut_ptr(),
                    adapters.len(),
                )
            })?;
        }
        Ok(context)
    }

    /// The context of the model's draft head, if it has one. From now on this one gives hidden states.
    ///
    /// # Safety
    ///
    /// The result is dropped before `self`, and no call on one overlaps a call on the other.
    pub(super) unsafe fn new_head(
        &mut self,
        params: ContextParams,
    ) -> Option<Result<Self, Failure>> {
        let weights = self.model.head()?;
        // SAFETY: both models are live, and the caller keeps `self` so.
        let head = Self::create(&weights, params.for_head(), |shim, params| unsafe {
            shim.lh_head_new(self.raw(), weights.pointer.as_ptr(), params)
        });
        // SAFETY: the caller's promise.
        Some(head.inspect(|head| unsafe { head.share_threads_of(self) }))
    }

    fn create(
        model: &Arc<Model>,
        params: ContextParams,
        create: impl FnOnce(&raw::Shim, &raw::llama_context_params) -> *mut raw::llama_context,
    ) -> Result<Self, Failure> {
        let watched = Arc::new(Watched::default());
        let raw_params = raw::llama_context_params {
            abort_callback: Some(is_cancelled),
            abort_callback_data: Arc::as_ptr(&watched).cast_mut().cast(),
            ..params.to_raw(model.native)
        };
        let _creating = lock(&model.creating_context);
        let mut context = Self {
            pointer: model.native.pointer(|shim| create(shim, &raw_params))?,
            can_skip_foreign_cells: false,
            sequences: raw_params.n_seq_max as usize,
            max_outputs: raw_params.n_outputs_max as usize,
            outputs: Vec::new(),
            rope_tokens: None,
            saves: Vec::new(),
            watched,
            pool: None,
            threads: params.threads,
            all_on_gpu: params.all_on_gpu,
            model: Arc::clone(model),
        };
        // SAFETY: the context is live.
        let skips =
            |shim: &raw::Shim| unsafe { shim.lh_context_skips_foreign_cells(context.raw()) };
        context.can_skip_foreign_cells = model.native.call(skips);
        Ok(context)
    }

    /// # Safety
    ///
    /// `owner` lives at least as long, and the two never compute at once.
    unsafe fn share_threads_of(&self, owner: &Self) {
        let pool = (owner.pool.as_ref()).map_or(ptr::null_mut(), |pool| pool.1.as_ptr());
        // SAFETY: the caller's promise.
        self.native().call(|_| unsafe {
            (self.llama()).llama_attach_threadpool(self.raw(), pool, ptr::null_mut())
        });
    }

    pub(super) fn raw(&self) -> *mut raw::llama_context {
        self.pointer.as_ptr()
    }

    pub(super) fn native(&self) -> Native {
        self.model.native
    }

    pub(super) fn llama(&self) -> &'static raw::Llama {
        self.model.native.llama()
    }

    /// How many tokens it has room for, over all sequences.
    pub(crate) fn cells(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { self.llama().llama_n_ctx(self.raw()) as usize }
    }

    pub(crate) fn batch_limit(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { self.llama().llama_n_ubatch(self.raw()) as usize }
    }

    /// How many tokens of its last batch a recurrent state can take back.
    pub(crate) fn rollback(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { self.llama().llama_n_rs_seq(self.raw()) as usize }
    }

    /// Whether it is a draft head's that attends to its model's KV cache, and so has none to fill.
    pub(super) fn shares_cache(&self) -> bool {
        // SAFETY: the context is live.
        unsafe { !self.llama().llama_get_ctx_other(self.raw()).is_null() }
    }

    /// How many numbers a hidden state has.
    pub(super) fn hidden_width(&self) -> usize {
        self.model.embedding_width()
    }

    /// Whether the other sequences in a pool need cost a sequence no time. Neither HIP nor Vulkan can do that.
    pub(crate) fn can_skip_foreign_cells(&self) -> bool {
        self.can_skip_foreign_cells
    }

    /// For later batches, where it can. A GPU's kernel for that is slower for each cell.
    pub(crate) fn skip_foreign_cells(&mut self, skips: bool) -> Result<(), Failure> {
        let skips = skips && self.can_skip_foreign_cells;
        // SAFETY: the context is live and ours alone, and is asked for nothing that it cannot do.
        (self.native())
            .check(|shim| unsafe { shim.lh_context_skip_foreign_cells(self.raw(), skips) })
    }

    /// Whether it predicts the next token from remembered ones.
    pub(crate) fn is_causal(&self) -> bool {
        // SAFETY: the context is live.
        unsafe {
            self.llama().llama_get_causal_attn(self.raw())
                && !self.llama().llama_get_memory(self.raw()).is_null()
        }
    }

    /// How it makes one vector for each sequence, if it does.
    pub(crate) fn pooling(&self) -> Option<Pooled> {
        // SAFETY: the context is live.
        match unsafe { self.llama().llama_pooling_type(self.raw()) } {
            raw::LLAMA_POOLING_TYPE_MEAN => Some(Pooled::By(Pooling::Mean)),
            raw::LLAMA_POOLING_TYPE_CLS => Some(Pooled::By(Pooling::First)),
            raw::LLAMA_POOLING_TYPE_LAST => Some(Pooled::By(Pooling::Last)),
            raw::LLAMA_POOLING_TYPE_RANK => Some(Pooled::Scores),
            _ => None,
        }
    }

    /// Gives later batches the LongRoPE factors of a text of `tokens`, whatever the context's size.
    pub(crate) fn scale_rope(&mut self, tokens: usize) -> Result<(), Failure> {
        if self.rope_tokens.take() != Some(tokens) {
            let tokens = tokens.try_into().unwrap_or(u32::MAX);
            // SAFETY: the context is live, and ours alone.
            let scale =
                |shim: &raw::Shim| unsafe { shim.lh_context_scale_rope(self.raw(), tokens) };
            self.model.native.check(scale)?;
        }
        self.rope_tokens = Some(tokens);
        Ok(())
    }

    /// Waits for the last batch, and gives the logits of each token in it that wanted output.
    pub(crate) fn logits(&mut self) -> Result<Vec<&mut [f32]>, Failure> {
        let width = self.model.vocabulary_size();
        let find = |&index| {
            // SAFETY: the context is live, and the shim fails on an index that has no logits.
            let logits = |shim: &raw::Shim| unsafe { shim.lh_logits(self.raw(), index) };
            self.model.native.pointer(logits)
        };
        let rows: Vec<_> = self.outputs.iter().map(find).collect::<Result<_, _>>()?;
        // SAFETY: distinct indices have distinct rows of `width` floats, in a host buffer that only
        // a call through `&mut self` touches again.
        Ok(rows
            .into_iter()
            .map(|row| unsafe { std::slice::from_raw_parts_mut(row.as_ptr(), width) })
            .collect())
    }

    /// Waits for the last batch, and gives a sequence's pooled vector.
    pub(crate) fn embedding(&mut self, sequence: usize) -> Result<&[f32], Failure> {
        let width = match self.pooling() {
            None => return Err(Failure::new("the model gives no pooled embedding")),
            Some(Pooled::Scores) => self.model.label_count(),
            Some(_) => self.model.embedding_width(),
        };
        let sequence = self.sequence_id(sequence)?;
        // SAFETY: the context is live.
        let vector = self
            .model
            .native
            .pointer(|shim| unsafe { shim.lh_embedding(self.raw(), sequence).cast_mut() })?;
        // SAFETY: under that pooling a vector has this width, and lives until the next `decode`.
        Ok(unsafe { std::slice::from_raw_parts(vector.as_ptr(), width) })
    }

    pub(super) fn sequence_id(&self, sequence: usize) -> Result<raw::llama_seq_id, Failure> {
        sequence
            .try_into()
            .ok()
            .filter(|_| sequence < self.sequences)
            .ok_or_else(|| Failure::new("no such sequence"))
    }

    /// Keeps the first `length` tokens of a sequence. Every model can do that for zero.
    pub(crate) fn truncate(&mut self, sequence: usize, length: usize) -> Result<(), Failure> {
        let (sequence, length) = (
            self.sequence_id(sequence)?,
            length.try_into().unwrap_or(i32::MAX),
        );
        // SAFETY: the context is live, and the sequence is in range.
        self.model
            .native
            .check(|shim| unsafe { shim.lh_sequence_truncate(self.raw(), sequence, length) })
    }

    /// Makes the empty sequence `to` a copy of `from`. The data has moved when this returns.
    pub(crate) fn copy(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        let (from, to) = (self.sequence_id(from)?, self.sequence_id(to)?);
        self.finish_saves();
        // SAFETY: the sequences are in range, and the context is live.
        self.model
            .native
            .check(|shim| unsafe { shim.lh_sequence_copy(self.raw(), from, to) })
    }

    /// Begins to save a state of `size` as the next part of `to`. The sequence may then go on, or be emptied.
    pub(super) fn begin_save(
        &mut self,
        (sequence, extent): (usize, Extent),
        (to, size): (&Arc<Mutex<SaveBuffer>>, usize),
    ) -> Result<(), Failure> {
        let (own, sequence) = ((self.native(), self.raw()), self.sequence_id(sequence)?);
        // SAFETY: the sequence is in range, and the context keeps the result.
        let save = unsafe { PendingSave::begin(own, (sequence, extent), (Arc::clone(to), size)) }?;
        self.saves.push(save);
        Ok(())
    }

    /// Whether the next batch has a state to copy on its way.
    pub(crate) fn is_saving(&self) -> bool {
        !self.saves.is_empty()
    }

    pub(super) fn finish_saves(&mut self) {
        self.saves.drain(..).for_each(PendingSave::finish);
    }

    /// The oldest position that every layer still remembers.
    pub(crate) fn oldest_position(&self, sequence: usize) -> Option<usize> {
        let (llama, sequence) = (self.llama(), self.sequence_id(sequence).ok()?);
        // SAFETY: the context is live, and the sequence is in range.
        unsafe { llama.llama_memory_seq_pos_min(llama.llama_get_memory(self.raw()), sequence) }
            .try_into()
            .ok()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is live and ours alone. It may still have a batch running.
        self.model.native.call(|_| unsafe {
            self.llama().llama_synchronize(self.raw());
            self.llama().llama_free(self.raw());
        });
    }
}
