//! LongRoPE, the one scaling of positions that depends on the length of the text.

use crate::{MetadataValue, ModelInfo};

/// The longest text for which a LongRoPE model has its short factors.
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
