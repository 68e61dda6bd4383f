//! A custom tool takes free text. Models call functions, so they write it as one argument.

use serde_json::{Value, json};

pub fn parameters() -> Value {
    json!({
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text"}},
        "required": ["input"],
        "additionalProperties": false,
    })
}

pub fn arguments(input: &str) -> String {
    json!({"input": input}).to_string()
}

/// The input in a call's arguments, as far as they go.
pub fn input(arguments: &str) -> String {
    InputReader::default().read(arguments)
}

/// Follows a call's arguments while they grow.
#[derive(Default)]
pub struct InputReader {
    /// The bytes that have been read, once the string has begun.
    position: Option<usize>,
}

impl InputReader {
    /// What `arguments` adds to the input since the last call.
    pub fn read(&mut self, arguments: &str) -> String {
        // The first two quotes hold the only parameter's name.
        let opening = || Some(arguments.match_indices('"').nth(2)?.0 + 1);
        let Some(start) = self.position.or_else(opening) else {
            return String::new();
        };
        let (mut rest, mut input) = (&arguments[start..], String::new());
        loop {
            let (plain, next) = rest.split_at(rest.find(['"', '\\']).unwrap_or(rest.len()));
            input += plain;
            rest = next;
            let Some((character, length)) = escape(rest) else {
                break;
            };
            input.push(character);
            rest = &rest[length..];
        }
        self.position = Some(arguments.len() - rest.len());
        input
    }
}

/// The character of the escape that `text` starts with, and its length, if it is whole.
fn escape(text: &str) -> Option<(char, usize)> {
    let decode = |length| {
        let quoted = format!("\"{}\"", text.get(..length)?);
        Some((serde_json::from_str(&quoted).ok()?, length))
    };
    match text.as_bytes() {
        [b'\\', b'u', rest @ ..] => decode(6).or_else(|| decode(12)).or_else(|| {
            // Half of a surrogate pair, whose other half can no longer come.
            let is_alone = rest.len() >= 10 || rest.get(4).is_some_and(|&next| next != b'\\');
            (is_alone && text.is_char_boundary(6)).then_some((char::REPLACEMENT_CHARACTER, 6))
        }),
        [b'\\', ..] => decode(2),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_by_characters(arguments: &str) -> String {
        let mut reader = InputReader::default();
        let ends = arguments.char_indices().map(|(at, it)| at + it.len_utf8());
        ends.map(|end| reader.read(&arguments[..end])).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_input_arrives_whole_however_it_is_escaped_and_split(text in "(?s:.|[\"\\\\\n🙂])*") {
            let escaped = String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
            for arguments in [arguments(&text), format!("{{ \"input\" : \"{escaped}\" }}")] {
                prop_assert_eq!(&input(&arguments), &text);
                prop_assert_eq!(&read_by_characters(&arguments), &text);
            }
        }

        #[test]
        fn broken_arguments_stream_as_they_are_read_at_once(rest in r#"(\\u|\\|d83d|00e9|"|é|n)*"#) {
            let arguments = format!("{{\"input\": \"{rest}");
            prop_assert_eq!(read_by_characters(&arguments), input(&arguments));
        }
    }
}
