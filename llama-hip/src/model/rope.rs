//! LongRoPE, the one scaling of positions that depends on the size of the context.

use crate::{MetadataValue, ModelInfo};

/// llama.cpp gives a LongRoPE model its short factors in a context of up to this many cells for
/// each sequence, and its long ones in a larger. Keys that were computed with the one are wrong
/// under the other.
pub(super) fn short_context(info: &ModelInfo) -> Option<usize> {
    let original = info.hyperparameter("rope.scaling.original_context_length");
    let length = match info.get(&format!("{}.rope.scaling.type", info.architecture())) {
        Some(MetadataValue::Text(kind)) if kind == "yarn" || kind == "linear" => None,
        Some(MetadataValue::Text(kind)) if kind == "longrope" => original.or(info.context_length()),
        // Phi's files have the factors, and name no type.
        _ => original,
    };
    length.map(|length| length as usize)
}
