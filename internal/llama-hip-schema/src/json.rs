//! JSON from users, which native code and grammar compilers walk recursively, and from models.

use serde_json::Value;

use crate::{Error, Result};

pub const MAX_BYTES: usize = 256 << 10;
pub const MAX_DEPTH: usize = 64;

pub fn check_limits(what: &'static str, value: &Value) -> Result<()> {
    if !fits_depth(value, MAX_DEPTH) {
        return Err(Error::invalid(
            what,
            format!("it nests more than {MAX_DEPTH} levels deep"),
            "flatten it",
        ));
    }
    check_size(what, value.to_string().len(), MAX_BYTES)
}

pub fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let problem = format!("{bytes} bytes is past the limit of {limit}");
    Err(Error::invalid(what, problem, "make it shorter"))
}

pub fn fits_depth(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| fits_depth(item, depth - 1)),
        Value::Object(fields) => {
            depth > 0 && fields.values().all(|field| fits_depth(field, depth - 1))
        }
        _ => true,
    }
}

/// Parses what a model wrote.
pub fn parse_output<T: serde::de::DeserializeOwned>(text: &str, fix: &'static str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Output {
        text: text.to_owned(),
        reason: error.to_string(),
        fix,
    })
}

/// Mends the strings in the start of a model's JSON: escapes their control characters, and replaces
/// half a surrogate pair. The result for a longer start begins with the result for a shorter one.
pub fn repair_strings(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let is_low = |text: &str| matches!(unit(text), Some(0xdc00..=0xdfff));
    let (mut repaired, mut rest, mut is_in_string) = (String::new(), text, false);
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        let replacement = match character {
            '"' => {
                is_in_string = !is_in_string;
                None
            }
            '\0'..='\x1f' if is_in_string => {
                let quoted = Value::from(character.to_string()).to_string();
                Some(quoted.trim_matches('"').to_owned())
            }
            '\\' if is_in_string => {
                let (escape, is_valid) = match unit(rest) {
                    Some(0xd800..=0xdbff) if is_low(&rest[6..]) => (12, true),
                    Some(0xd800..=0xdbff) if is_unfinished_escape(&rest[6..]) => break,
                    Some(unit) => (6, !(0xd800..=0xdfff).contains(&unit)),
                    None if is_unfinished_escape(rest) => break,
                    None => (1 + rest[1..].chars().next().map_or(0, char::len_utf8), true),
                };
                length = escape;
                (!is_valid).then(|| "\\ufffd".to_owned())
            }
            _ => None,
        };
        repaired += replacement.as_deref().unwrap_or(&rest[..length]);
        rest = &rest[length..];
    }
    repaired
}

/// Whether more text could make `\uXXXX` of it.
fn is_unfinished_escape(text: &str) -> bool {
    let are_digits = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.len() < 6 && ("\\u".starts_with(text) || text.strip_prefix("\\u").is_some_and(are_digits))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: [(&str, &str); 9] = [
        ("猫", "猫"),
        ("\n", "\n"),
        ("\u{1}", "\u{1}"),
        (r"\\", "\\"),
        (r#"\""#, "\""),
        (r"\u00e9", "é"),
        (r"\ud83e\udd99", "🦙"),
        (r"\ud83e.", "\u{fffd}."),
        (r"\udd99", "\u{fffd}"),
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_repaired_string_parses_and_only_grows(pieces in prop::collection::vec(select(&PIECES[..]), 0..8)) {
            let (written, meant): (String, String) = pieces.into_iter().unzip();
            let text = format!("[\n\"{written}\"]");
            let repaired = repair_strings(&text);
            prop_assert_eq!(serde_json::from_str::<[String; 1]>(&repaired).unwrap(), [meant]);
            for (end, _) in text.char_indices() {
                prop_assert!(repaired.starts_with(&repair_strings(&text[..end])));
            }
        }
    }
}
