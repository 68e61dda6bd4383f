//! `tokenizer.json` and the files beside it, as GGUF's `tokenizer.*` keys.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::config::Config;
use super::folder::{Folder, read_json, read_text};
use super::metadata::Metadata;
use super::pretokenizer::Pipeline;
use crate::SourceError;

/// GGUF's token types.
#[derive(Clone, Copy, PartialEq)]
enum TokenType {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

#[derive(Deserialize)]
struct Saved {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    model: Model,
    #[serde(flatten)]
    pipeline: Pipeline,
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct Model {
    r#type: Option<String>,
    /// A map from token to id, except in a Unigram model.
    vocab: Value,
    merges: Option<Vec<Merge>>,
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    #[serde(default)]
    byte_fallback: bool,
    #[serde(default)]
    ignore_merges: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

impl Merge {
    fn joined(&self, separator: &str) -> String {
        match self {
            Self::Joined(merge) => merge.replacen(' ', separator, 1),
            Self::Pair(left, right) => [left, separator, right].concat(),
        }
    }
}

pub(super) fn describe(
    folder: Folder<'_>,
    config: &Config,
    force_lowercase: bool,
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
        ("unknown", vocabulary.id(model.unk_token.as_deref())),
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
    } else {
        let (lowercase, strip_accents) = pipeline.wordpiece_folding()?;
        metadata.set(
            "tokenizer.ggml.normalizer.lowercase",
            lowercase || force_lowercase,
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

    metadata.set_list(
        "tokenizer.ggml.tokens",
        vocabulary.0.iter().map(|(token, _)| token.as_str()),
    );
    metadata.set_list(
        "tokenizer.ggml.token_type",
        vocabulary.0.iter().map(|&(_, kind)| kind as i32),
    );
    for (role, id) in roles {
        if let Some(id) = id.filter(|&id| id < config.vocabulary_size) {
            metadata.set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
    }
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

/// One token for each row of the embedding matrix.
struct Vocabulary(Vec<(String, TokenType)>);

impl Vocabulary {
    fn new(saved: &Saved, size: u32, path: &Path) -> Result<Self, SourceError> {
        let kind = saved.model.r#type.as_deref();
        let (None | Some("BPE" | "WordPiece"), Some(vocab)) = (kind, saved.model.vocab.as_object())
        else {
            return Err(SourceError::unsupported(format!(
                "importing a {:?} tokenizer",
                kind.unwrap_or("Unigram")
            )));
        };
        let mut tokens: Vec<_> = (0..size)
            .map(|id| (format!("[PAD{id}]"), TokenType::Unused))
            .collect();
        for (token, id) in vocab {
            match id
                .as_u64()
                .and_then(|id| tokens.get_mut(usize::try_from(id).ok()?))
            {
                Some(slot @ (_, TokenType::Unused)) => *slot = (token.clone(), TokenType::Normal),
                _ => {
                    let reason = format!(
                        "the id {id} of {token:?} is taken, or beyond the model's {size} tokens"
                    );
                    return Err(SourceError::damaged(path, reason));
                }
            }
        }
        // A padding token that was added without a row for it is one that the model never reads.
        for added in &saved.added_tokens {
            if let Some(slot) = tokens.get_mut(added.id as usize) {
                *slot = (
                    added.content.clone(),
                    if added.special {
                        TokenType::Control
                    } else {
                        TokenType::UserDefined
                    },
                );
            }
        }
        Ok(Self(tokens))
    }

    fn id(&self, token: Option<&str>) -> Option<u32> {
        let token = token?;
        Some(self.0.iter().position(|(known, _)| known == token)? as u32)
    }

    /// SentencePiece joins the pair that makes the best-scoring token, and BPE the earliest merge.
    fn describe_sentencepiece(
        &mut self,
        merges: &[Merge],
        unknown: Option<&str>,
        metadata: &mut Metadata,
    ) {
        let ranks: HashMap<_, _> = merges
            .iter()
            .enumerate()
            .rev()
            .map(|(rank, merge)| (merge.joined(""), rank))
            .collect();
        let score = |(token, _): &(String, _)| -(*ranks.get(token).unwrap_or(&merges.len()) as f32);
        metadata.set("tokenizer.ggml.model", "llama");
        metadata.set_list("tokenizer.ggml.scores", self.0.iter().map(score));
        for (token, kind) in &mut self.0 {
            if token.len() == 6 && token.starts_with("<0x") && token.ends_with('>') {
                *kind = TokenType::Byte;
            } else if Some(token.as_str()) == unknown {
                *kind = TokenType::Unknown;
            }
        }
    }

    /// GGUF marks the tokens that start a word, and WordPiece those that continue one.
    fn describe_wordpiece(&mut self, continuation: &str, metadata: &mut Metadata) {
        metadata.set("tokenizer.ggml.model", "bert");
        for (token, _) in self
            .0
            .iter_mut()
            .filter(|(_, kind)| *kind == TokenType::Normal)
        {
            *token = match token.strip_prefix(continuation) {
                Some(rest) if !rest.is_empty() => rest.to_owned(),
                _ => format!("▁{token}"),
            };
        }
    }
}
