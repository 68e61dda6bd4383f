//! The tokens in `tokenizer.json`, as GGUF spells and scores them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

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
pub(super) struct Saved {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    pub model: Model,
    #[serde(flatten)]
    pub pipeline: Pipeline,
}

#[derive(Deserialize)]
pub(super) struct AddedToken {
    id: u32,
    pub content: String,
    pub special: bool,
    #[serde(default)]
    pub single_word: bool,
    #[serde(default)]
    pub lstrip: bool,
    #[serde(default)]
    pub rstrip: bool,
    #[serde(default)]
    normalized: bool,
}

#[derive(Deserialize)]
pub(super) struct Model {
    r#type: Option<String>,
    /// A map from token to id, except in a Unigram model.
    vocab: Value,
    pub merges: Option<Vec<Merge>>,
    pub unk_token: Option<String>,
    pub unk_id: Option<u32>,
    pub continuing_subword_prefix: Option<String>,
    #[serde(default)]
    pub byte_fallback: bool,
    #[serde(default)]
    pub ignore_merges: bool,
    dropout: Option<f64>,
    end_of_word_suffix: Option<String>,
    max_input_chars_per_word: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Merge {
    Joined(String),
    Pair(String, String),
}

impl AddedToken {
    /// Whether it would also match other spellings, once a text has been lowercased.
    pub fn ignores_case(&self) -> bool {
        let has_case = |letter: char| letter.is_lowercase() || letter.is_uppercase();
        self.normalized && !self.special && self.content.contains(has_case)
    }

    pub fn refusal(&self, behaviour: &str) -> SourceError {
        SourceError::unsupported(format!(
            "importing the added token {:?}, which {behaviour},",
            self.content
        ))
    }
}

impl Model {
    /// Those that llama.cpp has no key for.
    pub fn options(&self) -> Value {
        json!({
            "continuing_subword_prefix": self.continuing_subword_prefix,
            "dropout": self.dropout,
            "end_of_word_suffix": self.end_of_word_suffix,
            "max_input_chars_per_word": self.max_input_chars_per_word,
        })
    }

    /// A Unigram model's tokens, each with its score.
    pub fn scored(&self) -> Option<&Vec<Value>> {
        self.vocab.as_array()
    }
}

impl Merge {
    pub fn joined(&self, separator: &str) -> String {
        match self {
            Self::Joined(merge) => merge.replacen(' ', separator, 1),
            Self::Pair(left, right) => [left, separator, right].concat(),
        }
    }
}

/// One token for each row of the embedding matrix.
pub(super) struct Vocabulary(Vec<(String, TokenType)>);

impl Vocabulary {
    pub fn new(saved: &Saved, size: u32, path: &Path) -> Result<Self, SourceError> {
        let kind = saved.model.r#type.as_deref();
        let vocab: Vec<(&str, Value)> = match (kind, &saved.model.vocab) {
            (None | Some("BPE" | "WordPiece"), Value::Object(ids)) => ids
                .iter()
                .map(|(token, id)| (&**token, id.clone()))
                .collect(),
            (None | Some("Unigram"), Value::Array(scored)) => (scored.iter().zip(0..))
                .map(|(entry, id): (_, u64)| (entry[0].as_str().unwrap_or_default(), id.into()))
                .collect(),
            _ => {
                let what = format!("importing a {:?} tokenizer", kind.unwrap_or_default());
                return Err(SourceError::unsupported(what));
            }
        };
        let mut tokens: Vec<_> = (0..size)
            .map(|id| (format!("[PAD{id}]"), TokenType::Unused))
            .collect();
        for (token, id) in vocab {
            match id
                .as_u64()
                .and_then(|id| tokens.get_mut(usize::try_from(id).ok()?))
            {
                Some(slot @ (_, TokenType::Unused)) => {
                    *slot = (token.to_owned(), TokenType::Normal)
                }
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

    /// transformers also adds the tokens that only its own settings list, by their ids.
    pub fn add_missing(&mut self, listed: &Value) {
        let spellings: HashSet<_> = self.0.iter().map(|(token, _)| token.as_str()).collect();
        let missing = |(id, token): (&String, &Value)| {
            let content = token["content"]
                .as_str()
                .filter(|it| !spellings.contains(it))?;
            let kind = match token["special"] == true {
                true => TokenType::Control,
                false => TokenType::UserDefined,
            };
            Some((id.parse().ok()?, (content.to_owned(), kind)))
        };
        let listed = listed.as_object().into_iter().flatten();
        for (id, token) in listed.filter_map(missing).collect::<Vec<(usize, _)>>() {
            if let Some(slot @ (_, TokenType::Unused)) = self.0.get_mut(id) {
                *slot = token;
            }
        }
    }

    /// Whether a token has SentencePiece's sign for a space past its start.
    pub fn spans_words(&self) -> bool {
        let spans = |token: &str| token.chars().skip(1).any(|character| character == '▁');
        (self.0.iter()).any(|(token, kind)| *kind == TokenType::Normal && spans(token))
    }

    pub fn id(&self, token: Option<&str>) -> Option<u32> {
        let token = token?;
        Some(self.0.iter().position(|(known, _)| known == token)? as u32)
    }

    /// SentencePiece joins the pair that makes the best-scoring token, and BPE the earliest merge.
    pub fn describe_sentencepiece(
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

    pub fn describe_unigram(
        &mut self,
        scored: &[Value],
        unknown: Option<u32>,
        metadata: &mut Metadata,
    ) {
        metadata.set("tokenizer.ggml.model", "t5");
        let score = |id| scored.get(id).and_then(|entry: &Value| entry[1].as_f64());
        // llama.cpp would match a token that only fills a row, were that ever the best way.
        let scores = (0..self.0.len()).map(|id| score(id).map_or(-1e4, |score| score as f32));
        metadata.set_list("tokenizer.ggml.scores", scores);
        if let Some((_, kind)) = unknown.and_then(|id| self.0.get_mut(id as usize)) {
            *kind = TokenType::Unknown;
        }
    }

    /// Adds a token for each row of the second segment.
    pub fn double(&mut self) {
        let second = (0..self.0.len()).map(|id| (format!("[SECOND{id}]"), TokenType::Unused));
        self.0.extend(second);
    }

    pub fn describe_tokens(&self, metadata: &mut Metadata) {
        metadata.set_list(
            "tokenizer.ggml.tokens",
            self.0.iter().map(|(token, _)| token.as_str()),
        );
        metadata.set_list(
            "tokenizer.ggml.token_type",
            self.0.iter().map(|&(_, kind)| kind as i32),
        );
    }

    /// GGUF marks the tokens that start a word, and WordPiece those that continue one.
    pub fn describe_wordpiece(&mut self, continuation: &str, metadata: &mut Metadata) {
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
