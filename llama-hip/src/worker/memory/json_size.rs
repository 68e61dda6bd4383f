//! What JSON will cost, found without parsing it.

use super::sizes::{MAX_TEXT_BYTES, MIB};
use crate::worker::error::RequestError;

/// No number, and few words, are this long.
const BASE64_RUN: usize = 60;
/// The words after which the APIs have Base64: keys, and the end of a data URL's head.
const BEFORE_BASE64: &[&str] = &[
    "audio_url",
    "base64",
    "data",
    "encrypted_content",
    "file_data",
    "image_url",
    "images",
    "result",
    "signature",
    "url",
];
const LONGEST_KEY: usize = 20;
/// A parsed value or key, and the first allocation of an array or object.
const VALUE_BYTES: usize = 80;
const CONTAINER_BYTES: usize = 320;
/// Enough for as many token ids as a body can hold.
const MAX_STRUCTURE_BYTES: usize = 64 * MIB;

#[derive(Debug, Default)]
pub struct JsonSize {
    /// The bytes that are certainly no picture or other file.
    pub text: usize,
    /// The memory that it takes once parsed, beside that of its strings. `[[0],[0],…]` takes a
    /// hundred times its length.
    pub structure: usize,
}

impl JsonSize {
    pub fn of(json: &[u8]) -> Self {
        Self::scan(json, usize::MAX)
    }

    /// Reads no further than it takes to refuse it.
    pub fn within_limits(json: &[u8]) -> Result<Self, RequestError> {
        let size = Self::scan(json, MAX_TEXT_BYTES);
        size.check().map(|()| size)
    }

    fn scan(json: &[u8], most_text: usize) -> Self {
        let (mut size, mut run, mut may_be_file) = (Self::default(), 0, false);
        let (mut in_string, mut is_escaped) = (false, false);
        for (at, &byte) in json.iter().enumerate() {
            match byte {
                // Either alphabet, and the escapes of `/` and of line breaks.
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'+' | b'/' | b'-' | b'_' | b'\\'
                    if in_string =>
                {
                    run += 1;
                    size.text += usize::from(!may_be_file || run < BASE64_RUN);
                }
                _ => {
                    if run <= LONGEST_KEY {
                        may_be_file = announces_base64(&json[at - run..at]).unwrap_or(may_be_file);
                    }
                    (size.text, run) = (size.text + 1, 0);
                }
            }
            match byte {
                _ if size.text > most_text => break,
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b',' | b':' => size.structure += VALUE_BYTES,
                b'[' | b'{' => size.structure += CONTAINER_BYTES,
                _ => {}
            }
        }
        size
    }

    pub fn check(&self) -> Result<(), RequestError> {
        if self.text > MAX_TEXT_BYTES {
            let most = MAX_TEXT_BYTES / MIB;
            let problem = format!("is larger than {most} MiB, without its pictures");
            return Err(RequestError::too_large(&problem));
        }
        if self.structure > MAX_STRUCTURE_BYTES {
            let most = MAX_STRUCTURE_BYTES / MIB;
            let problem = format!("has so many JSON values that they would take over {most} MiB");
            return Err(RequestError::too_large(&problem));
        }
        Ok(())
    }
}

/// `None` where there is no word. In JSON that is itself in a string, a backslash follows each key.
fn announces_base64(word: &[u8]) -> Option<bool> {
    let word = word.strip_suffix(b"\\").unwrap_or(word);
    (!word.is_empty()).then(|| {
        BEFORE_BASE64
            .iter()
            .any(|known| known.as_bytes().eq_ignore_ascii_case(word))
    })
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_what_is_outside_strings_is_structure(texts in prop::collection::vec(r#"[\[{,:"\\a]{0,9}"#, 1..9)) {
            let json = json!(texts).to_string();
            let size = JsonSize::of(json.as_bytes());
            prop_assert_eq!(size.structure, CONTAINER_BYTES + (texts.len() - 1) * VALUE_BYTES);
            prop_assert_eq!(size.text, json.len());
        }

        #[test]
        fn base64_is_text_only_where_no_file_can_stand(triples in prop::collection::vec(any::<[u8; 3]>(), 60..99)) {
            let bytes = triples.concat();
            for data in [BASE64_STANDARD.encode(&bytes) + "\r\n", BASE64_URL_SAFE.encode(&bytes)] {
                let text = |json: Value| JsonSize::of(json.to_string().replace('/', "\\/").as_bytes()).text;
                let files = [
                    json!({"images": [data, data]}),
                    json!({"a": format!("data:image/png;base64,{data}")}),
                    json!({"content": json!({"data": data.trim()}).to_string()}),
                ];
                prop_assert!(files.into_iter().all(|json| text(json) < 3 * BASE64_RUN));
                let prompt = json!({"data": 1, "prompt": data});
                prop_assert!(text(prompt) > data.len());
            }
        }
    }
}
