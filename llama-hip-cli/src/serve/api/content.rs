//! What a message holds: text and pictures.

use std::fmt;
use std::marker::PhantomData;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use llama_hip::{Message, Picture, Role};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

use crate::serve::error::ApiError;

pub enum Piece {
    Text(String),
    Picture(Picture),
}

impl Piece {
    /// From a data URL, or bare Base64. Nothing is ever fetched or opened for a client.
    pub fn picture(data: &str, param: impl fmt::Display) -> Result<Self, ApiError> {
        let bytes = decode(data).ok_or_else(|| {
            ApiError::invalid(
                &param,
                "it is not Base64, and the server fetches no address and opens no path",
                "send the picture itself, as in data:image/png;base64,iVBOR…",
            )
        })?;
        let picture =
            Picture::from_bytes(bytes).map_err(|error| ApiError::from(error).at(param))?;
        Ok(Self::Picture(picture))
    }
}

/// A part of a message in OpenAI's APIs, which differ in the form of its `Url`.
#[derive(serde::Deserialize)]
pub struct Part<Url> {
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<Url>,
}

impl<Url: AsRef<str>> Part<Url> {
    pub fn into_piece(self, param: impl fmt::Display) -> Result<Piece, ApiError> {
        match (self.image_url, self.text) {
            (Some(url), _) => Piece::picture(url.as_ref(), param),
            (None, Some(text)) => Ok(Piece::Text(text)),
            (None, None) => Err(ApiError::invalid(
                param,
                "audio and files are not supported",
                "send text, or an `image_url`",
            )),
        }
    }
}

impl<Url> From<String> for Part<Url> {
    fn from(text: String) -> Self {
        Self {
            text: Some(text),
            image_url: None,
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
        fn an_address_is_never_a_picture(address in "(https?|file)://[a-z/,.]{0,20}") {
            prop_assert_eq!(decode(&address), None);
        }
    }
}
