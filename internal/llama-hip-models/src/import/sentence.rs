//! What sentence-transformers does to a text before the model reads it, and to the vector afterwards.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::folder::Folder;
use super::metadata::Metadata;
use super::neutral::{self, Neutral};
use super::pooling::Pooling;
use crate::SourceError;
use crate::gguf::keys;

const MODEL_FILE: &str = "config_sentence_transformers.json";
const MODULE_FILE: &str = "sentence_bert_config.json";
/// The names of prompts that it tries for a query and for a document, in order.
const NAMES: [&[&str]; 2] = [&["query"], &["document", "passage", "corpus"]];

const MODULE: &Neutral = &[
    ("document_length", &[]),
    ("processing_kwargs", &[]),
    ("query_expansion", &[]),
    ("query_length", &[]),
    (
        "transformer_task",
        &["feature-extraction", "sequence-classification"],
    ),
];
/// Each holds arguments that override a file of the model's.
const ARGUMENT_LISTS: [&str; 6] = [
    "config_args",
    "config_kwargs",
    "model_args",
    "model_kwargs",
    "processor_kwargs",
    "tokenizer_args",
];
const HARMLESS_ARGUMENTS: [&str; 6] = [
    "add_pooling_layer",
    "attn_implementation",
    "dtype",
    "padding_side",
    "torch_dtype",
    "trust_remote_code",
];

#[derive(Default, Deserialize)]
struct Saved {
    prompts: Option<HashMap<String, Option<String>>>,
    default_prompt_name: Option<String>,
    similarity_fn_name: Option<String>,
    truncate_dim: Option<u32>,
}

pub(super) fn describe(
    folder: Folder<'_>,
    pooling: Option<&Pooling>,
    metadata: &mut Metadata,
) -> Result<(), SourceError> {
    let saved: Saved = folder.optional_json(MODEL_FILE)?.unwrap_or_default();
    let prompts = saved.prompts.unwrap_or_default();
    let prompt = |name: &str| prompts.get(name)?.as_deref().filter(|it| !it.is_empty());
    for (key, names) in keys::PROMPTS.into_iter().zip(NAMES) {
        if let Some(prompt) = names.iter().find_map(|name| prompt(name)) {
            metadata.set(key, prompt);
        }
    }
    if let Some(name) = saved.default_prompt_name.as_deref() {
        if let Some(prompt) = prompt(name) {
            metadata.set(keys::DEFAULT_PROMPT, prompt);
        } else if !prompts.contains_key(name) && !["query", "document"].contains(&name) {
            let reason = format!("its default_prompt_name {name:?} is none of its prompts");
            return Err(SourceError::damaged(&folder.path(MODEL_FILE), reason));
        }
    }
    let Some(pooling) = pooling else {
        return Ok(());
    };
    check_modules(folder, pooling)?;
    if let Some(count) = saved.truncate_dim {
        metadata.set(keys::DIMENSIONS, count);
    }
    let counts_length = saved.similarity_fn_name.is_some_and(|it| it != "cosine");
    for (key, is_set) in [
        (keys::KEEPS_LENGTH, counts_length && !pooling.normalizes),
        (keys::POOLS_AFTER_PROMPT, !pooling.includes_prompt),
        (keys::TRUNCATES_START, pooling.truncates_start),
    ] {
        if is_set {
            metadata.set(key, true);
        }
    }
    Ok(())
}

fn check_modules(folder: Folder<'_>, pooling: &Pooling) -> Result<(), SourceError> {
    if let Some(class) = &pooling.foreign_module {
        let what = format!("importing the module {class:?}");
        return Err(SourceError::unsupported(what));
    }
    let settings = folder.json(MODULE_FILE)?;
    neutral::require(MODULE_FILE, &settings, MODULE)?;
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    for list in ARGUMENT_LISTS {
        let mut arguments = fields(&settings[list]).into_iter();
        if let Some((key, value)) = arguments.find(|(key, _)| !HARMLESS_ARGUMENTS.contains(&&**key))
        {
            return Err(neutral::refusal(
                MODULE_FILE,
                &format!("{list}.{key}"),
                &value,
            ));
        }
    }
    // With a `message` modality, each text goes through the chat template.
    for (modality, how) in fields(&settings["modality_config"]) {
        let output = how["method_output_name"].as_str();
        if modality != "text" || !matches!(output, None | Some("last_hidden_state" | "logits")) {
            let key = format!("modality_config.{modality}");
            return Err(neutral::refusal(MODULE_FILE, &key, &how));
        }
    }
    Ok(())
}
