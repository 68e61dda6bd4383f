//! What JSON will cost, found without parsing it.

use super::{MAX_TEXT_BYTES, MIB};
use crate::serve::error::ApiError;

/// No number, and few words, are this long.
const BASE64_RUN: usize = 60;
/// A parsed value or key, and the first allocation of an array or object.
const VALUE_BYTES: usize = 80;
const CONTAINER_BYTES: usize = 320;
/// Enough for as many token ids as a body can hold.
const MAX_STRUCTURE_BYTES: usize = 64 * MIB;

#[derive(Debug, Default)]
pub struct JsonSize {
    /// The bytes that are not Base64, and so certainly no picture.
    pub text: usize,
    /// The memory that it takes once parsed, beside that of its strings. `[[0],[0],…]` takes a
    /// hundred times its length.
    pub structure: usize,
}

impl JsonSize {
    pub fn of(json: &[u8]) -> Self {
        let (mut size, mut run) = (Self::default(), 0);
        let (mut in_string, mut is_escaped) = (false, false);
        let short = |run| if run < BASE64_RUN { run } else { 0 };
        for &byte in json {
            match byte {
                // Either alphabet, and the escapes of `/` and of line breaks.
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'+' | b'/' | b'-' | b'_' | b'\\'
                    if in_string =>
                {
                    run += 1
                }
                _ => size.text += 1 + short(std::mem::take(&mut run)),
            }
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b',' | b':' => size.structure += VALUE_BYTES,
                b'[' | b'{' => size.structure += CONTAINER_BYTES,
                _ => {}
            }
        }
        size.text += short(run);
        size
    }

    pub fn check(&self) -> Result<(), ApiError> {
        if self.text > MAX_TEXT_BYTES {
            let most = MAX_TEXT_BYTES / MIB;
            let problem = format!("is larger than {most} MiB, without its pictures");
            return Err(ApiError::too_large(&problem));
        }
        if self.structure > MAX_STRUCTURE_BYTES {
            let most = MAX_STRUCTURE_BYTES / MIB;
            let problem = format!("has so many JSON values that they would take over {most} MiB");
            return Err(ApiError::too_large(&problem));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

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
        fn base64_is_no_text(triples in prop::collection::vec(any::<[u8; 3]>(), 20..99)) {
            let bytes = triples.concat();
            let escaped = BASE64_STANDARD.encode(&bytes).replace('/', "\\/") + "\\r\\n";
            for data in [escaped, BASE64_URL_SAFE.encode(&bytes)] {
                prop_assert_eq!(JsonSize::of(format!("[\"{data}\"]").as_bytes()).text, 4);
            }
        }
    }
}
