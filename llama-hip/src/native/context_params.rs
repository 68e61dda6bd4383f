//! How to create a context.

use ggml_hip_sys::raw;
use serde::{Deserialize, Serialize};

use super::Native;

/// llama.cpp rounds each context up to a multiple of this, and aborts on some smaller ones.
const MIN_CELLS: usize = 256;
/// A draft head is one layer, so a larger batch would gain little for the memory of its attention's mask.
const HEAD_BATCH: usize = 256;

/// How the KV cache stores its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KvCache {
    /// Twice the memory of the default.
    F32,
    /// The default.
    #[default]
    F16,
    /// About half the memory, with little loss. Needs flash attention.
    Q8_0,
    /// About a quarter of the memory, with some loss. Needs flash attention.
    Q4_0,
}

impl KvCache {
    pub(crate) fn type_id(self) -> raw::ggml_type {
        match self {
            Self::F32 => raw::GGML_TYPE_F32,
            Self::F16 => raw::GGML_TYPE_F16,
            Self::Q8_0 => raw::GGML_TYPE_Q8_0,
            Self::Q4_0 => raw::GGML_TYPE_Q4_0,
        }
    }

    /// The size of that many numbers. The quantised types keep them in blocks of 32.
    pub(crate) fn bytes(self, numbers: u64) -> u64 {
        let block = match self {
            Self::F32 => 128,
            Self::F16 => 64,
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
        };
        numbers.saturating_mul(block).div_ceil(32)
    }
}

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// That of the first token, which BERT calls `[CLS]`.
    First,
    /// That of the last token.
    Last,
}

/// What a context gives for a whole text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pooled {
    AsTrained,
    By(Pooling),
    /// One for each of a classifier's labels.
    Scores,
    /// One vector for each token.
    PerToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Generate,
    Embed {
        pooling: Pooled,
        /// The most tokens in one batch.
        batch: usize,
    },
}

/// GPU memory for the most used of the experts that lie on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ExpertCache {
    pub(crate) bytes: u64,
    /// Of the experts that it lacks, those that the CPU computes while the others are uploaded.
    pub(crate) cpu_percent: u8,
}

/// What a context holds only for the sake of drafts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Speculation {
    /// How many tokens a recurrent state can go back. Each takes a copy of it.
    pub(crate) rollback: usize,
    pub(crate) has_head: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContextParams {
    pub(crate) purpose: Purpose,
    /// Room for this many tokens, over all sequences.
    pub(crate) cells: usize,
    pub(crate) sequences: usize,
    /// Whether the sequences that generate share their cells, and have no part each.
    pub(crate) is_pooled: bool,
    /// The most tokens of prompts in one batch.
    pub(crate) prompt_batch: usize,
    pub(crate) expert_cache: ExpertCache,
    pub(crate) speculation: Speculation,
    pub(crate) threads: usize,
    pub(crate) kv_cache: KvCache,
    pub(crate) flash_attention: Option<bool>,
    pub(crate) on_gpu: bool,
    /// The CPU only looks up the input's embeddings.
    pub(crate) all_on_gpu: bool,
}

impl ContextParams {
    /// Upstream's batch, which suits every device.
    pub(crate) const USUAL_BATCH: usize = 512;
    /// The most tokens in a batch that checks drafts. Each has a row of logits.
    pub(crate) const DRAFT_ROWS: usize = 32;

    /// The same, with `sequences` that can each have `each` cells, though in a pool not all at once.
    pub(crate) fn sized(self, sequences: usize, each: usize) -> Self {
        Self {
            cells: if self.is_pooled {
                each
            } else {
                sequences * each
            },
            sequences,
            ..self
        }
    }

    /// The most tokens in one sequence. Texts to embed share their cells.
    pub(crate) fn cells_each(self) -> usize {
        self.cells / self.parts()
    }

    /// How many ways the cells are divided.
    pub(crate) fn parts(self) -> usize {
        match self.purpose {
            Purpose::Generate if !self.is_pooled => self.sequences,
            Purpose::Generate | Purpose::Embed { .. } => 1,
        }
    }

    /// Without the memory that only buys speed.
    pub(crate) fn modest(self) -> Self {
        Self {
            prompt_batch: self.prompt_batch.min(Self::USUAL_BATCH),
            expert_cache: ExpertCache::default(),
            speculation: Speculation::default(),
            ..self
        }
    }

    /// Those of its draft head's context.
    pub(super) fn for_head(self) -> Self {
        Self {
            purpose: Purpose::Generate,
            prompt_batch: self.prompt_batch.min(HEAD_BATCH),
            ..self.modest()
        }
    }

    /// Nothing is drafted where nothing is generated.
    pub(super) fn speculation(self) -> Speculation {
        match self.purpose {
            Purpose::Generate => self.speculation,
            Purpose::Embed { .. } => Speculation::default(),
        }
    }

    pub(crate) fn halved(mut self) -> Self {
        self.cells /= 2;
        if let Purpose::Embed { batch, .. } = &mut self.purpose {
            *batch = self.cells.min(*batch);
        }
        self
    }

    /// The most tokens in one batch.
    pub(crate) fn batch(self) -> usize {
        match self.purpose {
            Purpose::Generate => {
                (self.cells.max(MIN_CELLS).min(self.prompt_batch)).max(self.sequences)
            }
            Purpose::Embed { batch, .. } => batch,
        }
    }

    pub(super) fn to_raw(self, native: Native) -> raw::llama_context_params {
        // SAFETY: takes no arguments.
        let defaults = unsafe { native.llama().llama_context_default_params() };
        let cells = self.cells.max(MIN_CELLS);
        // llama.cpp reserves a batch that the sequences share equally. With a remainder, pooling and
        // Kimi Linear's attention abort.
        let batch = self.batch().next_multiple_of(self.sequences.max(1));
        let (outputs, pooling) = match self.purpose {
            Purpose::Generate => (self.sequences.max(Self::DRAFT_ROWS), Pooled::AsTrained),
            Purpose::Embed { pooling, .. } => (batch, pooling),
        };
        let kv_type = self.kv_cache.type_id();
        let threads = self.threads.try_into().unwrap_or(i32::MAX);
        raw::llama_context_params {
            n_ctx: saturate(cells.max(batch)),
            n_batch: saturate(batch),
            n_ubatch: saturate(batch),
            n_seq_max: saturate(self.sequences),
            n_rs_seq: saturate(self.speculation().rollback),
            n_outputs_max: saturate(outputs),
            n_threads: threads,
            n_threads_batch: threads,
            embeddings: matches!(self.purpose, Purpose::Embed { .. }),
            pooling_type: match pooling {
                Pooled::AsTrained => raw::LLAMA_POOLING_TYPE_UNSPECIFIED,
                Pooled::PerToken => raw::LLAMA_POOLING_TYPE_NONE,
                Pooled::Scores => raw::LLAMA_POOLING_TYPE_RANK,
                Pooled::By(Pooling::Mean) => raw::LLAMA_POOLING_TYPE_MEAN,
                Pooled::By(Pooling::First) => raw::LLAMA_POOLING_TYPE_CLS,
                Pooled::By(Pooling::Last) => raw::LLAMA_POOLING_TYPE_LAST,
            },
            flash_attn_type: flash_attention_type(self.flash_attention),
            type_k: kv_type,
            type_v: kv_type,
            op_offload: self.on_gpu,
            swa_full: false,
            kv_unified: self.is_pooled || matches!(self.purpose, Purpose::Embed { .. }),
            moe_cache_size: self.expert_cache.bytes as usize,
            moe_cache_cpu_share: f32::from(self.expert_cache.cpu_percent) / 100.0,
            no_perf: true,
            ..defaults
        }
    }
}

pub(super) fn flash_attention_type(is_on: Option<bool>) -> raw::llama_flash_attn_type {
    match is_on {
        None => raw::LLAMA_FLASH_ATTN_TYPE_AUTO,
        Some(true) => raw::LLAMA_FLASH_ATTN_TYPE_ENABLED,
        Some(false) => raw::LLAMA_FLASH_ATTN_TYPE_DISABLED,
    }
}

fn saturate(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
