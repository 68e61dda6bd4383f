use std::borrow::Cow;
use std::collections::HashSet;

use super::metadata::Metadata;

pub(super) const TOKENS: &str = "tokenizer.ggml.tokens";
const NORMAL_TOKEN_TYPE: i128 = 1;
const BYTE_TOKEN_TYPE: i128 = 6;
/// Qwen's tokenizers compose accents, which llama.cpp's converter does not record.
const COMPOSING_PRETOKENIZERS: [&str; 3] = ["qwen2", "qwen35", "deepseek-r1-qwen"];

pub(super) fn implied_flags(metadata: &Metadata) -> Vec<(&'static str, bool)> {
    let text = |key| metadata.text(key).unwrap_or_default();
    let flag = match &*text("tokenizer.ggml.model") {
        "gpt2" if COMPOSING_PRETOKENIZERS.contains(&&*text("tokenizer.ggml.pre")) => {
            Some(("tokenizer.ggml.normalizer.nfc", true))
        }
        "bert" if is_cased(metadata) => Some(("tokenizer.ggml.normalizer.lowercase", false)),
        _ => None,
    };
    Vec::from_iter(flag.filter(|(key, _)| metadata.get(key).is_none()))
}

/// An uncased vocabulary has next to no words with a capital, and a cased one has thousands.
fn is_cased(metadata: &Metadata) -> bool {
    let tokens = (metadata.c_strings(TOKENS)).zip(metadata.integers("tokenizer.ggml.token_type"));
    let is_capitalised = |(token, kind): &(&[u8], i128)| {
        let word = token.strip_prefix("▁".as_bytes()).unwrap_or_default();
        *kind == NORMAL_TOKEN_TYPE && matches!(word, [b'A'..=b'Z', b'a'..=b'z', ..])
    };
    tokens.filter(is_capitalised).count() > metadata.list_len(TOKENS).unwrap_or(0) / 100
}

pub(super) fn check(metadata: &Metadata) -> Result<(), String> {
    let tokenizer = metadata.text("tokenizer.ggml.model").unwrap_or_default();
    let tokens = distinct_tokens(metadata)?;
    if tokens.is_empty() || matches!(&*tokenizer, "none" | "no_vocab") {
        return Err("it has no vocabulary".to_owned());
    }
    let has = |token: &[u8]| tokens.contains(token);
    match &*tokenizer {
        "llama" => {
            let spelt = |byte: &u8| has(format!("<0x{byte:02X}>").as_bytes()) || has(&[*byte]);
            if let Some(byte) = (0..=u8::MAX).find(|byte| !spelt(byte)) {
                return Err(format!(
                    "its SentencePiece vocabulary lacks the byte token <0x{byte:02X}>"
                ));
            }
        }
        "bert"
            if metadata
                .integers("tokenizer.ggml.token_type")
                .any(|kind| kind == BYTE_TOKEN_TYPE) =>
        {
            return Err("its WordPiece vocabulary has a byte token".to_owned());
        }
        _ => {}
    }
    check_special_tokens(metadata, &tokenizer, tokens.len())
}

/// The tokens as llama.cpp spells them, which is with a placeholder for each empty one.
fn distinct_tokens(metadata: &Metadata) -> Result<HashSet<Cow<'_, [u8]>>, String> {
    let mut tokens = HashSet::with_capacity(metadata.c_strings(TOKENS).count());
    for (id, token) in metadata.c_strings(TOKENS).enumerate() {
        let token = match token {
            [] => Cow::Owned(format!("[EMPTY_{id}]").into_bytes()),
            token => Cow::Borrowed(token),
        };
        if let Some(repeated) = tokens.replace(token) {
            let text: String = String::from_utf8_lossy(&repeated)
                .chars()
                .take(40)
                .collect();
            return Err(format!(
                "token {id}, {text:?}, is a duplicate of an earlier one"
            ));
        }
    }
    Ok(tokens)
}

/// A token that the tokenizer adds by itself must exist, as stated or as llama.cpp's default.
fn check_special_tokens(metadata: &Metadata, tokenizer: &str, size: usize) -> Result<(), String> {
    let adds = |name, default| {
        metadata
            .flag(&format!("tokenizer.ggml.add_{name}_token"))
            .unwrap_or(default)
    };
    let require = |name, needed: bool, default: Option<i128>| {
        let key = format!("tokenizer.ggml.{name}_token_id");
        let exists = metadata
            .integer(&key)
            .into_iter()
            .chain(default)
            .any(|id| (0..size as i128).contains(&id));
        if needed && !exists {
            Err(format!("{key} names none of its {size} tokens"))
        } else {
            Ok(())
        }
    };
    let (bos, eos) = match tokenizer {
        "bert" => {
            require("bos", true, Some(101))?;
            require("unknown", true, Some(100))?;
            return require("seperator", true, Some(102));
        }
        "llama" | "plamo2" | "plamo3" => (Some(1), Some(2)),
        "gpt2" => (Some(11), Some(11)),
        "t5" => (None, Some(1)),
        _ => (None, None),
    };
    require(
        "bos",
        adds("bos", matches!(tokenizer, "llama" | "gemma4")),
        bos,
    )?;
    require("eos", adds("eos", tokenizer == "t5"), eos)
}
