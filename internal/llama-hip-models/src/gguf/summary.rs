//! What a model's tensors ask of a device.

use std::collections::{BTreeMap, BTreeSet};

use super::tensor::Tensor;

/// How the names of a block's expert tensors go on after `blk.N.`, as a regex for llama.cpp.
pub const EXPERTS_PATTERN: &str = "ffn_(up|down|gate|gate_up)_(ch|)exps";

/// Matrices of one use.
#[derive(Debug, Default)]
pub struct Matrices {
    /// By ggml's numbers for their types.
    bytes: BTreeMap<u32, u64>,
    pub weights: u64,
}

impl Matrices {
    fn add(&mut self, tensor: &Tensor) {
        *self.bytes.entry(tensor.type_id()).or_default() += tensor.bytes;
        self.weights += tensor.values;
    }

    pub fn types(&self) -> impl Iterator<Item = u32> {
        self.bytes.keys().copied()
    }

    /// The one that has the most bytes.
    pub fn main_type(&self) -> Option<u32> {
        self.types().max_by_key(|id| self.bytes[id])
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.values().sum()
    }
}

#[derive(Debug, Default)]
pub struct TensorSummary {
    /// Those that every token is multiplied with.
    pub dense: Matrices,
    pub experts: Matrices,
    /// The blocks that have experts, by their numbers.
    pub expert_blocks: BTreeSet<usize>,
    /// What any block has, such as `attn_sinks`.
    pub block_parts: BTreeSet<String>,
    pub(super) has_first_block: bool,
}

impl TensorSummary {
    pub(super) fn of<'a>(tensors: impl Iterator<Item = &'a Tensor> + Clone) -> Self {
        let has_own_output = tensors.clone().any(|it| it.name == "output.weight");
        let mut summary = Self::default();
        for tensor in tensors {
            let (block, part) = split_name(&tensor.name).unzip();
            summary.block_parts.extend(part.map(str::to_owned));
            summary.has_first_block |= block == Some(0);
            let is_matrix =
                tensor.shape[1] > 1 && tensor.name.ends_with(".weight") && tensor.can_multiply();
            let is_only_looked_up = has_own_output && tensor.name == "token_embd.weight";
            if part.is_some_and(holds_experts) {
                summary.expert_blocks.extend(block);
                if is_matrix {
                    summary.experts.add(tensor);
                }
            } else if is_matrix && !is_only_looked_up {
                summary.dense.add(tensor);
            }
        }
        summary
    }
}

/// `blk.7.attn_q.weight` gives 7 and `attn_q`.
fn split_name(name: &str) -> Option<(usize, &str)> {
    let mut words = name.strip_prefix("blk.")?.split('.');
    Some((words.next()?.parse().ok()?, words.next()?))
}

/// Whether [`EXPERTS_PATTERN`] matches.
fn holds_experts(part: &str) -> bool {
    let stem = (part.strip_suffix("_exps")).or(part.strip_suffix("_chexps"));
    matches!(
        stem,
        Some("ffn_up" | "ffn_down" | "ffn_gate" | "ffn_gate_up")
    )
}
