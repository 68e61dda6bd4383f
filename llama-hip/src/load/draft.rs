//! What a draft model must have in common with the model that it drafts for.

use crate::plan::MemoryPlan;
use crate::weights::Weights;
use crate::{Error, MetadataValue, ModelInfo, Result};

/// Models of one family differ in a few added tokens, and in how far they pad their vocabularies.
const LEAST_SHARED: f64 = 0.98;

pub(super) fn check_vocabulary(model: &ModelInfo, draft: &ModelInfo) -> Result<()> {
    let pairs = tokens(model).zip(tokens(draft));
    let shared = pairs.filter(|(ours, theirs)| ours == theirs).count();
    let size = model.vocabulary_size().max(draft.vocabulary_size());
    if shared as f64 >= LEAST_SHARED * size as f64 {
        return Ok(());
    }
    Err(Error::invalid(
        "draft",
        format!("it has another vocabulary than the model: {shared} of {size} tokens are the same"),
        "use a smaller model of the same family",
    ))
}

pub(super) const NO_ROLLBACK: &str = "the model's recurrent state cannot take back a wrong draft";

pub(super) fn is_of_use_to((weights, plan): &(Weights, MemoryPlan)) -> bool {
    let is_of_use = !weights.native.is_recurrent() || plan.context.speculation.rollback > 0;
    if !is_of_use {
        tracing::warn!(target: "llama_hip", "the draft model is not used: {NO_ROLLBACK}");
    }
    is_of_use
}

pub(super) fn check_memory(draft: &Weights) -> Result<()> {
    if !draft.native.is_recurrent() {
        return Ok(());
    }
    Err(Error::invalid(
        "draft",
        "it is recurrent or hybrid, and cannot take back a wrong draft",
        "leave it out, or use a model whose layers are all attention",
    ))
}

fn tokens(info: &ModelInfo) -> impl Iterator<Item = MetadataValue<'_>> {
    let list = match info.get("tokenizer.ggml.tokens") {
        Some(MetadataValue::List(tokens)) => Some(tokens),
        _ => None,
    };
    list.into_iter().flatten()
}
