//! `tokenizer.json` and the files beside it, as GGUF's `tokenizer.*` keys.

use serde_json::Value;

use super::config::{Addition, Config};
use super::folder::{Folder, read_json, read_text};
use super::metadata::Metadata;
use super::pooling::Pooling;
use super::vocabulary::{Saved, Vocabulary};
use crate::SourceError;
use crate::gguf::keys::SECOND_SEGMENT;

pub(super) fn describe(
    folder: Folder<'_>,
    config: &Config,
    pooling: Option<&Pooling>,
    metadata: &mut Metadata,
) -> Result<(), SourceError> {
    let path = folder.path("tokenizer.json");
    if !path.exists() {
        return Err(SourceError::unsupported(format!(
            "importing {}, which has no tokenizer.json,",
            folder.0.display()
        )));
    }
    let saved: Saved = read_json(&path)?;
    let settings: Value = folder
        .optional_json("tokenizer_config.json")?
        .unwrap_or_default();
    let mut vocabulary = Vocabulary::new(&saved, config.vocabulary_size, &path)?;
    let (model, pipeline) = (&saved.model, &saved.pipeline);
    let (first, last) = pipeline.added_tokens();
    let named = |key: &str| settings[key].as_str().or(settings[key]["content"].as_str());
    let mut roles = vec![
        (
            "unknown",
            vocabulary.id(model.unk_token.as_deref()).or(model.unk_id),
        ),
        ("padding", vocabulary.id(named("pad_token"))),
        (
            "bos",
            vocabulary
                .id(first.or(named("bos_token")))
                .or(ids(&config.bos).next()),
        ),
    ];

    if let Some(merges) = &model.merges {
        let generation: Value = folder
            .optional_json("generation_config.json")?
            .unwrap_or_default();
        let named_ends = [last, named("eos_token")].map(|token| vocabulary.id(token));
        let mut ends = Vec::new();
        for id in named_ends
            .into_iter()
            .flatten()
            .chain(ids(&generation["eos_token_id"]))
            .chain(ids(&config.eos))
        {
            if ends.len() < 3 && !ends.contains(&Some(id)) {
                ends.push(Some(id));
            }
        }
        // llama.cpp has three keys for tokens that end a generation.
        roles.extend(["eos", "eot", "eom"].into_iter().zip(ends));
        metadata.set(
            "tokenizer.ggml.add_bos_token",
            first.is_some() || settings["add_bos_token"] == true,
        );
        metadata.set("tokenizer.ggml.add_eos_token", last.is_some());
        metadata.set("tokenizer.ggml.clean_spaces", false);
        if model.byte_fallback {
            metadata.set(
                "tokenizer.ggml.add_space_prefix",
                pipeline.sentencepiece_prefix()?,
            );
            vocabulary.describe_sentencepiece(merges, model.unk_token.as_deref(), metadata);
        } else {
            metadata.set("tokenizer.ggml.model", "gpt2");
            metadata.set(
                "tokenizer.ggml.pre",
                pipeline.byte_level(model.ignore_merges)?,
            );
            let merges: Vec<_> = merges.iter().map(|merge| merge.joined(" ")).collect();
            metadata.set_list("tokenizer.ggml.merges", merges.iter().map(String::as_str));
        }
    } else if let Some(scored) = model.scored() {
        let (characters, joins_spaces) = pipeline.unigram()?;
        if !characters.is_empty() {
            metadata.set_list(
                "tokenizer.ggml.precompiled_charsmap",
                characters.into_iter(),
            );
        }
        for (key, value) in [
            ("add_space_prefix", true),
            ("remove_extra_whitespaces", joins_spaces),
            ("add_bos_token", first.is_some()),
            ("add_eos_token", last.is_some()),
            ("add_sep_token", pipeline.doubles_separator()),
        ] {
            metadata.set(&format!("tokenizer.ggml.{key}"), value);
        }
        roles.extend(["eos", "seperator"].map(|role| (role, vocabulary.id(last))));
        vocabulary.describe_unigram(scored, model.unk_id, metadata);
    } else {
        let (lowercase, strip_accents) = pipeline.wordpiece_folding()?;
        metadata.set(
            "tokenizer.ggml.normalizer.lowercase",
            lowercase || pooling.is_some_and(|pooling| pooling.lowercase),
        );
        metadata.set("tokenizer.ggml.normalizer.strip_accents", strip_accents);
        // The misspelling is GGUF's.
        roles.push(("seperator", vocabulary.id(last)));
        roles.push(("mask", vocabulary.id(named("mask_token"))));
        vocabulary.describe_wordpiece(
            model.continuing_subword_prefix.as_deref().unwrap_or("##"),
            metadata,
        );
    }

    if pooling.is_some_and(|pooling| pooling.has_second_segment) {
        metadata.set_own(SECOND_SEGMENT, config.vocabulary_size);
        vocabulary.double();
    }
    vocabulary.describe_tokens(metadata);
    for (role, id) in roles {
        if let Some(id) = id.filter(|&id| id < config.vocabulary_size) {
            metadata.set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
    }
    // A model that sees may keep its template with its processor.
    let of_processor = (config.addition == Addition::PictureEncoder)
        .then(|| folder.optional_json::<Value>("chat_template.json"));
    let settings = of_processor.transpose()?.flatten().unwrap_or(settings);
    describe_templates(folder, &settings["chat_template"], metadata)
}

/// One id or a list of them.
fn ids(value: &Value) -> impl Iterator<Item = u32> {
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

fn describe_templates(
    folder: Folder<'_>,
    embedded: &Value,
    metadata: &mut Metadata,
) -> Result<(), SourceError> {
    let named = |name: &str| {
        embedded
            .as_array()?
            .iter()
            .find(|entry| entry["name"] == name)?["template"]
            .as_str()
    };
    let file = folder.path("chat_template.jinja");
    let saved = file
        .exists()
        .then(|| read_text(&file))
        .transpose()?
        .map(|text| text.replace("\r\n", "\n"));
    if let Some(template) = saved.as_deref().or(embedded.as_str()).or(named("default")) {
        metadata.set("tokenizer.chat_template", template);
    }
    if let Some(template) = named("tool_use") {
        metadata.set("tokenizer.chat_template.tool_use", template);
    }
    Ok(())
}
