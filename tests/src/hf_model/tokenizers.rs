//! `tokenizer.json` for each family, over the generator's small vocabularies.

use serde_json::{Map, Value, json};

use crate::CHATML;
use llama_hip_synthetic::vocabulary::Vocabulary;

pub(super) struct Tokenizer {
    pub json: Value,
    /// `tokenizer_config.json`
    pub settings: Value,
    pub size: usize,
}

pub(super) fn llama3() -> Tokenizer {
    let mut tokenizer = byte_level(r"\p{N}{1,3}", Some("<|endoftext|>"), None);
    tokenizer.json["model"]["ignore_merges"] = true.into();
    tokenizer
}

pub(super) fn qwen(ends_each_text: bool) -> Tokenizer {
    let mut tokenizer = byte_level(r"\p{N}", None, ends_each_text.then_some("<|endoftext|>"));
    tokenizer.json["normalizer"] = json!({ "type": "NFC" });
    tokenizer
}

pub(super) fn llama2() -> Tokenizer {
    let vocabulary = Vocabulary::sentencepiece();
    let merges: Vec<_> = vocabulary
        .merges
        .iter()
        .map(|(left, right)| format!("{left} {right}"))
        .collect();
    let model =
        json!({ "type": "BPE", "merges": merges, "byte_fallback": true, "unk_token": "<unk>" });
    let mut json = assemble(&vocabulary, model, Some("<s>"), None);
    json["normalizer"] = json!({ "type": "Sequence", "normalizers": [
        { "type": "Prepend", "prepend": "▁" },
        { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
    ]});
    let settings = json!({ "bos_token": { "content": "<s>" }, "eos_token": { "content": "</s>" } });
    Tokenizer {
        json,
        settings,
        size: vocabulary.tokens.len(),
    }
}

pub(super) fn bert() -> Tokenizer {
    let mut vocabulary = Vocabulary::wordpiece();
    for token in &mut vocabulary.tokens[vocabulary.special.end..] {
        *token = token
            .strip_prefix('▁')
            .map_or(format!("##{token}"), str::to_owned);
    }
    let model = json!({
        "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    });
    let mut json = assemble(&vocabulary, model, Some("[CLS]"), Some("[SEP]"));
    json["pre_tokenizer"] = json!({ "type": "BertPreTokenizer" });
    json["normalizer"] = json!({
        "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": false,
    });
    Tokenizer {
        json,
        settings: json!({ "pad_token": "[PAD]" }),
        size: vocabulary.tokens.len(),
    }
}

/// The families differ in how many digits make a piece, which the token `12345` brings out.
fn byte_level(digits: &str, first: Option<&str>, last: Option<&str>) -> Tokenizer {
    let vocabulary = Vocabulary::byte_level(0, &["12345"]);
    let mut json = assemble(
        &vocabulary,
        json!({ "type": "BPE", "merges": vocabulary.merges }),
        first,
        last,
    );
    let words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+";
    let rest = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    json["pre_tokenizer"] = json!({ "type": "Sequence", "pretokenizers": [
        { "type": "Split", "pattern": { "Regex": format!("{words}|{digits}|{rest}") }, "behavior": "Isolated", "invert": false },
        { "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false },
    ]});
    let settings = json!({ "eos_token": "<|im_end|>", "chat_template": CHATML });
    Tokenizer {
        json,
        settings,
        size: vocabulary.tokens.len(),
    }
}

fn assemble(
    vocabulary: &Vocabulary,
    mut model: Value,
    first: Option<&str>,
    last: Option<&str>,
) -> Value {
    model["vocab"] = vocabulary.tokens.iter().cloned().zip(0..).collect();
    let added = |id: usize| {
        json!({
            "id": id, "content": vocabulary.tokens[id], "special": !vocabulary.is_user_defined(id),
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    };
    let item = |kind: &str, id: &str| json!({ kind: { "id": id, "type_id": 0 } });
    let special = |token| item("SpecialToken", token);
    let single: Vec<_> = [
        first.map(special),
        Some(item("Sequence", "A")),
        last.map(special),
    ]
    .into_iter()
    .flatten()
    .collect();
    let describe = |token: &str| {
        (
            token.to_owned(),
            json!({ "id": token, "ids": [vocabulary.id(token)], "tokens": [token] }),
        )
    };
    json!({
        "version": "1.0",
        "added_tokens": vocabulary.special.clone().map(added).collect::<Vec<_>>(),
        "model": model,
        "post_processor": {
            "type": "TemplateProcessing", "single": single, "pair": [],
            "special_tokens": first.into_iter().chain(last).map(describe).collect::<Map<_, _>>(),
        },
    })
}
