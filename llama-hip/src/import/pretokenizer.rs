//! llama.cpp has its ways of splitting text built in, and a GGUF names one. This finds the one
//! that a `tokenizer.json` describes, because a near miss would quietly give other tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::SourceError;

/// Stands for the step that puts each digit in a piece of its own.
const DIGITS: &str = r"\p{N}";
/// Stands for the pattern that is built into the `ByteLevel` step.
const GPT2: &str = "GPT-2";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// The stages of the `tokenizers` library around the vocabulary. Each is a step or a sequence.
#[derive(Deserialize)]
pub(super) struct Pipeline {
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
}

impl Pipeline {
    /// llama.cpp's name for this byte-level splitter.
    pub fn byte_level(&self, ignore_merges: bool) -> Result<&'static str, SourceError> {
        // llama.cpp does not compose accents, which changes nothing for text as people type it.
        self.require_normalizers(&["NFC"])?;
        let unknown = || {
            SourceError::unsupported(format!(
                "importing the pre-tokenizer {:.300}",
                self.pre_tokenizer.to_string()
            ))
        };
        let steps = steps(&self.pre_tokenizer, "pretokenizers");
        let mut patterns = Vec::new();
        for step in &steps {
            match kind(step) {
                "ByteLevel" if step["add_prefix_space"] != true => {
                    patterns.extend((step["use_regex"] != false).then_some(GPT2));
                }
                "Digits" if step["individual_digits"] == true => patterns.push(DIGITS),
                "Split" if step["behavior"] == "Isolated" => {
                    patterns.push(step["pattern"]["Regex"].as_str().ok_or_else(unknown)?);
                }
                _ => return Err(unknown()),
            }
        }
        match (&patterns[..], ignore_merges) {
            _ if !steps.iter().any(|step| kind(step) == "ByteLevel") => Err(unknown()),
            ([GPT2], false) => Ok("gpt-2"),
            ([DIGITS, GPT2], false) => Ok("smollm"),
            ([QWEN2], false) => Ok("qwen2"),
            ([LLAMA3], true) => Ok("llama-bpe"),
            ([LLAMA3], false) => Ok("dbrx"),
            _ => Err(unknown()),
        }
    }

    /// Whether this SentencePiece tokenizer puts a space before the text.
    pub fn sentencepiece_prefix(&self) -> Result<bool, SourceError> {
        self.require_normalizers(&["Prepend", "Replace"])?;
        match steps(&self.pre_tokenizer, "pretokenizers")[..] {
            [] => Ok(self
                .normalizers()
                .iter()
                .any(|step| kind(step) == "Prepend")),
            [step] if kind(step) == "Metaspace" => {
                Ok(step["prepend_scheme"] != "never" && step["add_prefix_space"] != false)
            }
            _ => Err(SourceError::unsupported(
                "importing a SentencePiece vocabulary with a pre-tokenizer of its own",
            )),
        }
    }

    /// The map of characters that this Unigram tokenizer normalises by, and whether it joins spaces.
    pub fn unigram(&self) -> Result<(Vec<u8>, bool), SourceError> {
        self.require_normalizers(&["Precompiled", "Replace", "Strip"])?;
        let unknown =
            |what| SourceError::unsupported(format!("importing a Unigram vocabulary with {what}"));
        let mut joins_spaces = match steps(&self.pre_tokenizer, "pretokenizers")[..] {
            [.., last]
                if last["add_prefix_space"] == false || last["prepend_scheme"] == "never" =>
            {
                return Err(unknown("no space before a text"));
            }
            [step] if kind(step) == "Metaspace" => false,
            [first, last] if [first, last].map(kind) == ["WhitespaceSplit", "Metaspace"] => true,
            _ => return Err(unknown("a pre-tokenizer of its own")),
        };
        let mut characters = Vec::new();
        for step in self.normalizers() {
            if let Some(map) = step["precompiled_charsmap"].as_str() {
                characters = BASE64_STANDARD
                    .decode(map)
                    .map_err(|_| unknown("a damaged map of characters"))?;
            } else if step["pattern"]["Regex"] == " {2,}" {
                joins_spaces = true;
            } else if kind(step) == "Replace" {
                return Err(unknown("a replacement of its own"));
            }
        }
        Ok((characters, joins_spaces))
    }

    /// Whether this WordPiece tokenizer lowers the case, and whether it strips accents.
    pub fn wordpiece_folding(&self) -> Result<(bool, bool), SourceError> {
        self.require_normalizers(&["BertNormalizer"])?;
        if kind(&self.pre_tokenizer) != "BertPreTokenizer" {
            return Err(SourceError::unsupported(
                "importing a WordPiece vocabulary without BERT's pre-tokenizer",
            ));
        }
        let lowercase = self.normalizer["lowercase"] == true;
        Ok((
            lowercase,
            self.normalizer["strip_accents"]
                .as_bool()
                .unwrap_or(lowercase),
        ))
    }

    /// The tokens that are put before and after every text.
    pub fn added_tokens(&self) -> (Option<&str>, Option<&str>) {
        for step in steps(&self.post_processor, "processors") {
            if let Some([first, .., last] | [first @ last]) =
                step["single"].as_array().map(Vec::as_slice)
            {
                return (
                    first["SpecialToken"]["id"].as_str(),
                    last["SpecialToken"]["id"].as_str(),
                );
            }
            if let Some(first) = step["cls"][0].as_str() {
                return (Some(first), step["sep"][0].as_str());
            }
        }
        (None, None)
    }

    /// Whether the second text of a pair gets another segment type.
    pub fn marks_second_text(&self) -> bool {
        let marks = |step: &Value| {
            kind(step) == "BertProcessing"
                || pair(step).any(|item| item["Sequence"]["type_id"] == 1)
        };
        steps(&self.post_processor, "processors")
            .into_iter()
            .any(marks)
    }

    /// Whether two separators stand between the texts of a pair.
    pub fn doubles_separator(&self) -> bool {
        let doubles = |step: &Value| kind(step) == "RobertaProcessing" || pair(step).count() == 6;
        steps(&self.post_processor, "processors")
            .into_iter()
            .any(doubles)
    }

    fn normalizers(&self) -> Vec<&Value> {
        steps(&self.normalizer, "normalizers")
    }

    fn require_normalizers(&self, known: &[&str]) -> Result<(), SourceError> {
        match self
            .normalizers()
            .into_iter()
            .map(kind)
            .find(|kind| !known.contains(kind))
        {
            Some(other) => Err(SourceError::unsupported(format!(
                "importing a tokenizer with the normalizer {other:?}"
            ))),
            None => Ok(()),
        }
    }
}

fn steps<'a>(stage: &'a Value, list: &str) -> Vec<&'a Value> {
    match stage[list].as_array() {
        Some(sequence) => sequence.iter().flat_map(|step| steps(step, list)).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage],
    }
}

fn pair(step: &Value) -> impl Iterator<Item = &Value> {
    step["pair"].as_array().into_iter().flatten()
}

fn kind(step: &Value) -> &str {
    step["type"].as_str().unwrap_or_default()
}
