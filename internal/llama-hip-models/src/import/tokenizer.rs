//! `tokenizer.json` and the files beside it, as GGUF's `tokenizer.*` keys.

use serde_json::Value;

use super::config::{Addition, Config};
use super::folder::{Folder, read_json};
use super::generation::Generation;
use super::metadata::Metadata;
use super::neutral::{self, Neutral};
use super::pooling::Pooling;
use super::pretokenizer::Prefix;
use super::templates::Templates;
use super::vocabulary::{Merge, Saved, Vocabulary};
use crate::SourceError;
use crate::gguf::keys::SECOND_SEGMENT;

const FILE: &str = "tokenizer.json";
const SETTINGS: &str = "tokenizer_config.json";

const BPE: &Neutral = &[
    ("continuing_subword_prefix", &[]),
    ("dropout", &["0"]),
    ("end_of_word_suffix", &[]),
];
/// Some of the tokens that end a generation in llama.cpp by their spelling alone.
const KNOWN_ENDS: [&str; 9] = [
    "</s>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
];

struct Tokenizer<'a> {
    saved: &'a Saved,
    /// `tokenizer_config.json`
    settings: Value,
    vocabulary: Vocabulary,
    /// By GGUF's names.
    roles: Vec<(&'static str, Option<u32>)>,
    metadata: &'a mut Metadata,
}

pub(super) fn describe(
    folder: Folder<'_>,
    config: &Config,
    pooling: Option<&Pooling>,
    generation: &Generation,
    metadata: &mut Metadata,
) -> Result<(), SourceError> {
    let path = folder.path(FILE);
    if !path.exists() {
        return Err(SourceError::unsupported(format!(
            "importing {}, which has no {FILE},",
            folder.0.display()
        )));
    }
    let (saved, settings): (Saved, _) = (read_json(&path)?, read_settings(folder)?);
    let sees = config.addition == Addition::PictureEncoder;
    let templates = Templates::read(folder, &settings, sees)?;
    let mut vocabulary = Vocabulary::new(&saved, config.vocabulary_size, &path)?;
    vocabulary.add_missing(&settings["added_tokens_decoder"]);
    let mut this = Tokenizer {
        saved: &saved,
        settings,
        vocabulary,
        roles: Vec::new(),
        metadata,
    };
    let (model, (first, _)) = (&saved.model, saved.pipeline.added_tokens());
    let id = |token| this.vocabulary.id(token);
    this.roles = vec![
        ("unknown", id(model.unk_token.as_deref()).or(model.unk_id)),
        ("padding", id(this.named("pad_token"))),
        (
            "bos",
            id(first.or(this.named("bos_token"))).or(ids(&config.bos).next()),
        ),
    ];

    let is_wordpiece = model.merges.is_none() && model.scored().is_none();
    let lowercases = pooling.is_some_and(|pooling| pooling.lowercase);
    if lowercases && !is_wordpiece {
        let file = "sentence_bert_config.json";
        return Err(neutral::refusal(file, "do_lower_case", &true.into()));
    }
    let reranks = config.addition == Addition::Classifier;
    if let Some(merges) = &model.merges {
        let stated = ids(generation.end_tokens()).chain(ids(&config.eos));
        this.choose_end_tokens(stated, pooling.is_none())?;
        this.describe_bpe(merges, reranks)?;
    } else if let Some(scored) = model.scored() {
        this.describe_unigram(scored)?;
    } else {
        this.describe_wordpiece(lowercases)?;
    }
    saved.pipeline.check_frame(reranks, is_wordpiece)?;
    this.check_added_tokens(&templates)?;

    if pooling.is_some_and(|pooling| pooling.has_second_segment) {
        (this.metadata).set_own(SECOND_SEGMENT, config.vocabulary_size);
        this.vocabulary.double();
    }
    this.vocabulary.describe_tokens(this.metadata);
    for (role, id) in this.roles {
        if let Some(id) = id.filter(|&id| id < config.vocabulary_size) {
            (this.metadata).set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
    }
    templates.describe(this.metadata);
    Ok(())
}

/// Until the settings listed the added tokens, a file of its own named the special ones.
fn read_settings(folder: Folder<'_>) -> Result<Value, SourceError> {
    let fields = |file| folder.optional_json::<serde_json::Map<_, _>>(file);
    let mut settings = fields(SETTINGS)?.unwrap_or_default();
    if !settings.contains_key("added_tokens_decoder") {
        settings.extend(fields("special_tokens_map.json")?.unwrap_or_default());
    }
    Ok(settings.into())
}

impl Tokenizer<'_> {
    fn named(&self, role: &str) -> Option<&str> {
        let token = &self.settings[role];
        token.as_str().or(token["content"].as_str())
    }

    /// A model's own class builds its steps from the settings. The generic one takes `tokenizer.json` as it is.
    fn is_class(&self, family: &str) -> bool {
        let class = self.settings["tokenizer_class"].as_str();
        class.is_none_or(|class| class.starts_with(family))
    }

    fn set_flag(&mut self, key: &str, value: bool) {
        self.metadata.set(&format!("tokenizer.ggml.{key}"), value);
    }

    /// llama.cpp has three keys for tokens that end a generation.
    fn choose_end_tokens(
        &mut self,
        stated: impl Iterator<Item = u32>,
        generates: bool,
    ) -> Result<(), SourceError> {
        const ROLES: [&str; 3] = ["eos", "eot", "eom"];
        let (_, last) = self.saved.pipeline.added_tokens();
        let named = [last, self.named("eos_token")].map(|token| self.vocabulary.id(token));
        let mut seen = std::collections::HashSet::new();
        let mut ends: Vec<_> = named.into_iter().flatten().chain(stated).collect();
        ends.retain(|&id| seen.insert(id));
        if ends.len() > ROLES.len() {
            let (known, main) = (KNOWN_ENDS.map(|it| self.vocabulary.id(Some(it))), ends[0]);
            ends.retain(|&id| id == main || !known.contains(&Some(id)));
        }
        if ends.len() > ROLES.len() && generates {
            return Err(SourceError::unsupported(format!(
                "importing a model with {} end tokens of its own (eos_token_id)",
                ends.len()
            )));
        }
        (self.roles).extend(ROLES.into_iter().zip(ends.into_iter().map(Some)));
        Ok(())
    }

    fn describe_bpe(&mut self, merges: &[Merge], reranks: bool) -> Result<(), SourceError> {
        let (model, pipeline) = (&self.saved.model, &self.saved.pipeline);
        neutral::require(FILE, &model.options(), BPE)?;
        let (first, last) = pipeline.added_tokens();
        let adds_first = first.is_some() || self.settings["add_bos_token"] == true;
        self.set_flag("add_bos_token", adds_first);
        self.set_flag("add_eos_token", last.is_some());
        self.set_flag("clean_spaces", false);
        if reranks && pipeline.doubles_separator() {
            self.set_flag("add_sep_token", true);
            self.roles.push(("seperator", self.vocabulary.id(last)));
        }
        if model.byte_fallback {
            return self.describe_sentencepiece(merges);
        }
        if ["GPT2", "Qwen2", "Roberta"]
            .iter()
            .any(|it| self.is_class(it))
        {
            neutral::require(
                SETTINGS,
                &self.settings,
                &[("add_prefix_space", &["false"])],
            )?;
        }
        let splitter = pipeline.byte_level(model.ignore_merges)?;
        self.metadata.set("tokenizer.ggml.model", "gpt2");
        self.metadata.set("tokenizer.ggml.pre", splitter);
        // Where a file is silent, Qwen's splitter implies it.
        if pipeline.composes() != (splitter == "qwen2") {
            self.set_flag("normalizer.nfc", pipeline.composes());
        }
        let merges: Vec<_> = merges.iter().map(|merge| merge.joined(" ")).collect();
        (self.metadata).set_list("tokenizer.ggml.merges", merges.iter().map(String::as_str));
        Ok(())
    }

    fn describe_sentencepiece(&mut self, merges: &[Merge]) -> Result<(), SourceError> {
        let (model, pipeline) = (&self.saved.model, &self.saved.pipeline);
        if model.ignore_merges {
            return Err(neutral::refusal(FILE, "ignore_merges", &true.into()));
        }
        let is_llama = self.is_class("LlamaTokenizer");
        let says_no = |key: &str| is_llama && self.settings[key] == false;
        // That class never splits at spaces.
        let spans_words = !is_llama && self.vocabulary.spans_words();
        let prefix = match pipeline.sentencepiece_prefix(spans_words)? {
            _ if says_no("add_prefix_space") => Prefix::Never,
            Prefix::Always | Prefix::UnlessSpaced if says_no("legacy") => Prefix::First,
            prefix => prefix,
        };
        self.set_flag("add_space_prefix", prefix != Prefix::Never);
        let scheme = match prefix {
            Prefix::First => Some("first"),
            Prefix::UnlessSpaced => Some("always"),
            Prefix::Always | Prefix::Never => None,
        };
        if let Some(scheme) = scheme {
            (self.metadata).set("tokenizer.ggml.metaspace.prepend_scheme", scheme);
        }
        (self.vocabulary).describe_sentencepiece(merges, model.unk_token.as_deref(), self.metadata);
        Ok(())
    }

    fn describe_unigram(&mut self, scored: &[Value]) -> Result<(), SourceError> {
        let (model, pipeline) = (&self.saved.model, &self.saved.pipeline);
        if model.byte_fallback {
            return Err(neutral::refusal(FILE, "byte_fallback", &true.into()));
        }
        if self.is_class("XLMRoberta") {
            neutral::require(SETTINGS, &self.settings, &[("add_prefix_space", &["true"])])?;
        }
        let (characters, joins_spaces) = pipeline.unigram()?;
        if !characters.is_empty() {
            let key = "tokenizer.ggml.precompiled_charsmap";
            self.metadata.set_list(key, characters.into_iter());
        }
        let (first, last) = pipeline.added_tokens();
        self.set_flag("add_space_prefix", true);
        self.set_flag("remove_extra_whitespaces", joins_spaces);
        self.set_flag("add_bos_token", first.is_some());
        self.set_flag("add_eos_token", last.is_some());
        self.set_flag("add_sep_token", pipeline.doubles_separator());
        let last = self.vocabulary.id(last);
        self.roles.extend([("eos", last), ("seperator", last)]);
        (self.vocabulary).describe_unigram(scored, model.unk_id, self.metadata);
        Ok(())
    }

    fn describe_wordpiece(&mut self, lowercases: bool) -> Result<(), SourceError> {
        let (model, pipeline) = (&self.saved.model, &self.saved.pipeline);
        let (mut lowercase, mut strips_accents) = pipeline.wordpiece_folding()?;
        if self.is_class("BertTokenizer") {
            let chinese: &Neutral = &[("tokenize_chinese_chars", &["true"])];
            neutral::require(SETTINGS, &self.settings, chinese)?;
            lowercase = self.settings["do_lower_case"]
                .as_bool()
                .unwrap_or(lowercase);
            strips_accents = self.settings["strip_accents"].as_bool().or(strips_accents);
        }
        let longest: &Neutral = &[("max_input_chars_per_word", &["100"])];
        neutral::require(FILE, &model.options(), longest)?;
        let mut added = self.saved.added_tokens.iter();
        if let Some(token) = added.find(|it| (lowercase || lowercases) && it.ignores_case()) {
            return Err(token.refusal("is matched in any letter case"));
        }
        self.set_flag("normalizer.lowercase", lowercase || lowercases);
        self.set_flag(
            "normalizer.strip_accents",
            strips_accents.unwrap_or(lowercase),
        );
        // The misspelling is GGUF's.
        let (_, last) = pipeline.added_tokens();
        self.roles.push(("seperator", self.vocabulary.id(last)));
        (self.roles).push(("mask", self.vocabulary.id(self.named("mask_token"))));
        let continuation = model.continuing_subword_prefix.as_deref().unwrap_or("##");
        (self.vocabulary).describe_wordpiece(continuation, self.metadata);
        Ok(())
    }

    /// GGUF has no place for an added token's flags. A special token is only ever spelt by a template.
    fn check_added_tokens(&self, templates: &Templates) -> Result<(), SourceError> {
        let whole: &Neutral = &[("split_special_tokens", &["false"])];
        if templates.exist() {
            neutral::require(SETTINGS, &self.settings, whole)?;
        }
        for token in &self.saved.added_tokens {
            let plays = |role| self.named(role) == Some(&token.content) && templates.mention(role);
            let has_flag = token.single_word || token.lstrip || token.rstrip;
            let is_spelt = || {
                !token.special
                    || templates.mention(&token.content)
                    || ["bos_token", "eos_token"].into_iter().any(plays)
            };
            if !has_flag || !is_spelt() {
                continue;
            } else if token.single_word {
                return Err(token.refusal("is matched only as a word (single_word)"));
            } else if self.saved.model.merges.is_some() {
                return Err(token.refusal("swallows the spaces beside it (lstrip, rstrip)"));
            }
        }
        Ok(())
    }
}

/// One id or a list of them.
fn ids(value: &Value) -> impl Iterator<Item = u32> {
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|id| id.as_u64()?.try_into().ok())
}
