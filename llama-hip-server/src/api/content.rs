//! What a message holds: text and pictures.

pub mod json;

use std::fmt;
use std::marker::PhantomData;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use llama_hip::{Message, Picture, Role};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

use crate::error::ApiError;

pub enum Piece {
    Text(String),
    Picture(Picture),
}

impl Piece {
    /// From a data URL, or bare Base64. Nothing is ever fetched or opened for a client.
    pub fn picture(data: &str, param: impl fmt::Display) -> Result<Self, ApiError> {
        let bytes = decode(data).ok_or_else(|| not_sent(&param))?;
        let picture =
            Picture::from_bytes(bytes).map_err(|error| ApiError::from(error).at(param))?;
        Ok(Self::Picture(picture))
    }

    /// What a search for tools has given. The tool itself is shown with the others.
    pub fn found_tool(name: &str) -> Self {
        Self::Text(format!("Tool found: {name}"))
    }

    /// A file in the same encoding, which must hold text or a picture.
    pub fn file(data: &str, param: impl fmt::Display) -> Result<Self, ApiError> {
        let bytes = decode(data).ok_or_else(|| not_sent(&param))?;
        if bytes.starts_with(b"%PDF") {
            return Err(unsupported("a PDF", param));
        }
        if let Ok(text) = ggml_hip_layout::text::decode(&bytes)
            && !text.contains('\0')
        {
            return Ok(Self::Text(text.into_owned()));
        }
        let picture = Picture::from_bytes(bytes).map(Self::Picture);
        picture.map_err(|_| unsupported("a binary file, or text that is not UTF-8", param))
    }
}

pub fn not_sent(param: impl fmt::Display) -> ApiError {
    ApiError::invalid(
        param,
        "it is not Base64, and the server fetches no address and opens no path",
        "send the file itself, as in data:image/png;base64,iVBOR…",
    )
}

fn unsupported(what: &str, param: impl fmt::Display) -> ApiError {
    ApiError::invalid(
        param,
        format!("it is {what}; audio and files other than text and pictures are not supported"),
        "send its text, or pictures of it",
    )
}

/// What becomes of a part that no model can be shown, such as a PDF.
#[derive(Clone, Copy, PartialEq)]
pub enum Unreadable {
    Refused,
    /// A note takes its place, so that the model can say so.
    Noted,
}

impl Unreadable {
    /// Only what a person has just sent can be taken back. The rest is history, as is all that an
    /// agent sends, and a refusal would be repeated on every later turn.
    pub fn of(is_last_question: bool, has_tools: bool) -> Self {
        match is_last_question && !has_tools {
            true => Self::Refused,
            false => Self::Noted,
        }
    }

    pub fn settle(self, piece: Result<Piece, ApiError>) -> Result<Piece, ApiError> {
        let error = match piece {
            Err(error) if self == Self::Noted => error,
            piece => return piece,
        };
        // Its place in the request means nothing to the model, and may change from turn to turn.
        let place = format!("`{}`: ", error.param.unwrap_or_default());
        let cause = error.diagnostic.cause.trim_start_matches(&place);
        Ok(Piece::Text(format!(
            "[An attachment cannot be shown: {cause}]"
        )))
    }
}

/// A part of a message in OpenAI's APIs, which differ in the form of its `Url`.
#[derive(serde::Deserialize)]
pub struct Part<Url> {
    r#type: Option<String>,
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<Url>,
    /// A response has these two beside the type, and a chat has them in `file`.
    filename: Option<String>,
    file_data: Option<String>,
    file: Option<File>,
    /// Of a `tool_reference`, which gateways pass on from Anthropic's clients.
    name: Option<String>,
}

#[derive(serde::Deserialize)]
struct File {
    filename: Option<String>,
    file_data: Option<String>,
}

impl<Url: AsRef<str>> Part<Url> {
    pub fn into_piece(self, param: impl fmt::Display) -> Result<Piece, ApiError> {
        let (name, data) = match self.file {
            Some(file) => (file.filename, file.file_data),
            None => (self.filename, self.file_data),
        };
        match (self.image_url, self.text, data) {
            (Some(url), _, _) => Piece::picture(url.as_ref(), param),
            (None, Some(text), _) => Ok(Piece::Text(text)),
            (None, None, Some(data)) => Ok(match (Piece::file(&data, param)?, name) {
                (Piece::Text(text), Some(name)) => Piece::Text(format!("File: {name}\n{text}")),
                (piece, _) => piece,
            }),
            (None, None, None) => match self.r#type.as_deref().unwrap_or_default() {
                "tool_reference" => Ok(Piece::found_tool(&self.name.unwrap_or_default())),
                kind if kind.ends_with("text") => Ok(Piece::Text(String::new())),
                kind if kind.ends_with("file") || kind.contains("image") => Err(not_sent(param)),
                kind if kind.contains("audio") => Err(unsupported("audio", param)),
                kind => Err(unsupported(&format!("of the type {kind:.40?}"), param)),
            },
        }
    }
}

impl<Url> From<String> for Part<Url> {
    fn from(text: String) -> Self {
        Self {
            r#type: None,
            text: Some(text),
            image_url: None,
            filename: None,
            file_data: None,
            file: None,
            name: None,
        }
    }
}

/// Either alphabet, with or without padding and line breaks.
fn decode(data: &str) -> Option<Vec<u8>> {
    let is_url = |head: &str| {
        head.get(..5)
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"))
    };
    let data = match data.trim().split_once(',') {
        Some((head, data)) if is_url(head) => data,
        _ => data,
    };
    let standard = |byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        byte => byte,
    };
    let digits = data
        .trim_end()
        .trim_end_matches('=')
        .bytes()
        .filter(|byte| !byte.is_ascii_whitespace());
    BASE64_STANDARD_NO_PAD
        .decode(Vec::from_iter(digits.map(standard)))
        .ok()
}

/// A line break parts two texts.
pub fn message(role: Role, pieces: impl IntoIterator<Item = Piece>) -> Message {
    let (mut message, mut follows_text) = (Message::new(role, ""), false);
    for piece in pieces {
        (message, follows_text) = match piece {
            Piece::Text(text) => (
                message
                    .text(if follows_text { "\n" } else { "" })
                    .text(&text),
                true,
            ),
            Piece::Picture(picture) => (message.picture(picture), false),
        };
    }
    message
}

/// What stands for the turns that were compacted.
pub fn summary(text: &str) -> Message {
    Message::user(format!("A summary of the conversation so far:\n\n{text}"))
}

/// Whether the last is the start of an answer, which Anthropic's and Ollama's APIs continue unasked.
pub fn ends_amid_answer(messages: &[Message]) -> bool {
    (messages.last()).is_some_and(|last| last.role == Role::Assistant && last.tool_calls.is_empty())
}

/// A list of parts, for which a string may stand. An untagged enum would hide which part is wrong.
pub struct Parts<T>(pub Vec<T>);

impl<T> Default for Parts<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for Parts<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(PartsVisitor(PhantomData))
            .map(Self)
    }
}

struct PartsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for PartsVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or an array of parts")
    }

    fn visit_unit<E: Error>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(Vec::from_iter(
            (!text.is_empty()).then(|| text.to_owned().into()),
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(parts))
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_way_to_write_base64_gives_the_same(bytes: Vec<u8>) {
            let plain = BASE64_STANDARD.encode(&bytes);
            let lines = plain.replace('A', "\r\nA") + "\n";
            for data in [plain, lines, BASE64_URL_SAFE_NO_PAD.encode(&bytes)] {
                prop_assert_eq!(decode(&format!(" DATA:image/png;base64,{data}")), Some(bytes.clone()));
                prop_assert_eq!(decode(&data), Some(bytes.clone()));
            }
        }

        #[test]
        fn a_file_of_text_is_read_however_it_was_saved(text in "[\\PC\r\n&&[^%]]*") {
            let marked = format!("\u{feff}{text}");
            let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
            for bytes in [text.as_bytes(), marked.as_bytes(), &wide] {
                let piece = Piece::file(&BASE64_STANDARD.encode(bytes), "file");
                prop_assert!(matches!(piece, Ok(Piece::Text(read)) if read == text));
            }
        }

        #[test]
        fn an_address_is_never_a_picture(address in "(https?|file)://[a-z/,.]{0,20}") {
            prop_assert_eq!(decode(&address), None);
        }
    }
}
