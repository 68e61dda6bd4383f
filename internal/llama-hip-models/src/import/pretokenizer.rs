//! llama.cpp has its ways of splitting text built in, and a GGUF names one. This finds the one
//! that a `tokenizer.json` describes, because a near miss would quietly give other tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::neutral::{self, Neutral};
use crate::SourceError;

/// Stands for the step that puts each digit in a piece of its own.
const DIGITS: &str = r"\p{N}";
/// Stands for the pattern that is built into the `ByteLevel` step.
const GPT2: &str = "GPT-2";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const WORD_START: &str = "▁";
const BERT_NORMALIZER: &Neutral = &[
    ("clean_text", &["true"]),
    ("handle_chinese_chars", &["true"]),
];

/// Where a SentencePiece tokenizer puts a space.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefix {
    Never,
    /// Before the text and after each special token, as the original library does.
    Always,
    /// The same, but not where there is one.
    UnlessSpaced,
    /// Before the text, unless there is one. That is `legacy=False`.
    First,
}

/// The stages of the `tokenizers` library around the vocabulary. Each is a step or a sequence.
#[derive(Deserialize)]
pub(super) struct Pipeline {
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    #[serde(default)]
    truncation: Value,
}

impl Pipeline {
    /// llama.cpp's name for this byte-level splitter.
    pub fn byte_level(&self, ignore_merges: bool) -> Result<&'static str, SourceError> {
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
            _ if steps.last().is_none_or(|step| kind(step) != "ByteLevel") => Err(unknown()),
            ([GPT2], false) => Ok("gpt-2"),
            ([DIGITS, GPT2], false) => Ok("smollm"),
            ([QWEN2], false) => Ok("qwen2"),
            ([LLAMA3], true) => Ok("llama-bpe"),
            ([LLAMA3], false) => Ok("dbrx"),
            _ => Err(unknown()),
        }
    }

    /// `spans_words` says that some token has a space past its start, so that splitting at those matters.
    pub fn sentencepiece_prefix(&self, spans_words: bool) -> Result<Prefix, SourceError> {
        self.require_normalizers(&["Prepend", "Replace"])?;
        let unknown = |what| {
            SourceError::unsupported(format!("importing a SentencePiece vocabulary with {what}"))
        };
        let is_usual = |step: &&Value| {
            step["prepend"] == WORD_START
                || step["pattern"]["String"] == " " && step["content"] == WORD_START
        };
        if !self.normalizers().iter().all(is_usual) {
            return Err(unknown("a replacement of its own"));
        }
        let prepends = self.normalizers().iter().any(|it| kind(it) == "Prepend");
        match steps(&self.pre_tokenizer, "pretokenizers")[..] {
            [] if prepends => Ok(Prefix::Always),
            [] => Ok(Prefix::Never),
            [step] if kind(step) == "Metaspace" && step["replacement"] == WORD_START => {
                match step["prepend_scheme"].as_str() {
                    _ if spans_words && step["split"] != false => {
                        Err(unknown("a Metaspace that splits its tokens"))
                    }
                    _ if prepends => Ok(Prefix::Always),
                    _ if step["add_prefix_space"] == false => Ok(Prefix::Never),
                    Some("never") => Ok(Prefix::Never),
                    Some("first") => Ok(Prefix::First),
                    _ => Ok(Prefix::UnlessSpaced),
                }
            }
            _ => Err(unknown("a pre-tokenizer of its own")),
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
            [.., last] if last["prepend_scheme"] == "first" => {
                return Err(unknown("the prepend_scheme \"first\""));
            }
            [.., last] if kind(last) == "Metaspace" && last["replacement"] != WORD_START => {
                return Err(unknown("another sign for a space"));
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
        if !joins_spaces && self.normalizers().iter().any(|step| kind(step) == "Strip") {
            return Err(unknown("the normalizer \"Strip\" alone"));
        }
        Ok((characters, joins_spaces))
    }

    /// Whether this WordPiece tokenizer lowers the case, and whether it strips accents, if it says.
    pub fn wordpiece_folding(&self) -> Result<(bool, Option<bool>), SourceError> {
        self.require_normalizers(&["BertNormalizer"])?;
        let ([normalizer], "BertPreTokenizer") =
            (&self.normalizers()[..], kind(&self.pre_tokenizer))
        else {
            return Err(SourceError::unsupported(
                "importing a WordPiece vocabulary without BERT's normalizer and pre-tokenizer",
            ));
        };
        neutral::require("tokenizer.json", normalizer, BERT_NORMALIZER)?;
        Ok((
            normalizer["lowercase"] == true,
            normalizer["strip_accents"].as_bool(),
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

    /// llama.cpp puts at most one token on each side of a text, and WordPiece's always. A pair is
    /// both texts in that frame, with one separator between them or, but for WordPiece, two.
    pub fn check_frame(&self, reads_pairs: bool, is_wordpiece: bool) -> Result<(), SourceError> {
        let (first, last) = self.added_tokens();
        let spelt = |items: &Value| -> Vec<String> {
            let spell = |item: &Value| match item["SpecialToken"]["id"].as_str() {
                Some(token) => token.to_owned(),
                None => format!("${}", item["Sequence"]["id"].as_str().unwrap_or_default()),
            };
            items.as_array().into_iter().flatten().map(spell).collect()
        };
        let frame = |parts: &[Option<&str>]| -> Vec<String> {
            parts.iter().flatten().map(|&it| it.to_owned()).collect()
        };
        let second = last.filter(|_| self.doubles_separator() && !is_wordpiece);
        let single = frame(&[first, Some("$A"), last]);
        let pair = frame(&[first, Some("$A"), last, second, Some("$B"), last]);
        let fits = |step: &Value| match kind(step) {
            "TemplateProcessing" => {
                spelt(&step["single"]) == single && (!reads_pairs || spelt(&step["pair"]) == pair)
            }
            "RobertaProcessing" => !(reads_pairs && is_wordpiece),
            _ => true,
        };
        let steps = steps(&self.post_processor, "processors");
        if steps.into_iter().all(fits) && (!is_wordpiece || first.and(last).is_some()) {
            return Ok(());
        }
        let stated = &self.post_processor;
        Err(neutral::refusal("tokenizer.json", "post_processor", stated))
    }

    /// Whether it composes a letter and its combining accents into one character.
    pub fn composes(&self) -> bool {
        self.normalizers().iter().any(|step| kind(step) == "NFC")
    }

    pub fn truncates_start(&self) -> bool {
        self.truncation["direction"] == "Left"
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
