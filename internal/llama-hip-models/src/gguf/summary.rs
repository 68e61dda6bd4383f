//! What a model's tensors ask of a device.

use std::collections::BTreeSet;

use super::tensor::Tensor;

/// How the names of a block's expert tensors go on after `blk.N.`, as a regex for llama.cpp.
pub const EXPERTS_PATTERN: &str = "ffn_(up|down|gate|gate_up)_(ch|)exps";

/// Types are ggml's numbers.
#[derive(Debug, Default)]
pub struct TensorSummary {
    /// Of the matrices that every token is multiplied with.
    pub matrix_types: BTreeSet<u32>,
    pub expert_types: BTreeSet<u32>,
    /// The blocks that have experts, by their numbers.
    pub expert_blocks: BTreeSet<usize>,
    /// Of all the experts.
    pub expert_bytes: u64,
    /// What any block has, such as `attn_sinks`.
    pub block_parts: BTreeSet<String>,
}

impl TensorSummary {
    pub(super) fn of<'a>(tensors: impl Iterator<Item = &'a Tensor> + Clone) -> Self {
        let has_own_output = tensors.clone().any(|it| it.name == "output.weight");
        let mut summary = Self::default();
        for tensor in tensors {
            let (block, part) = split_name(&tensor.name).unzip();
            summary.block_parts.extend(part.map(str::to_owned));
            let is_matrix =
                tensor.shape[1] > 1 && tensor.name.ends_with(".weight") && tensor.can_multiply();
            let is_only_looked_up = has_own_output && tensor.name == "token_embd.weight";
            if part.is_some_and(holds_experts) {
                summary.expert_blocks.extend(block);
                summary.expert_bytes += tensor.bytes;
                summary
                    .expert_types
                    .extend(is_matrix.then(|| tensor.type_id()));
            } else if is_matrix && !is_only_looked_up {
                summary.matrix_types.insert(tensor.type_id());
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
