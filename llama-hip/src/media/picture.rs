//! A picture's file.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use super::pixels;
use crate::{Error, Result, Token};

const MAX_BYTES: usize = 32 << 20;

/// A PNG, JPEG, WebP or GIF for a [`Message`](crate::Message), of up to 32 MiB and 64 megapixels.
/// Making one needs the `pictures` feature.
///
/// It keeps the file's bytes, and is decoded only when a model must see it: upright by its EXIF
/// data, over white where it is transparent, and as the first frame of an animation. Cloning is
/// cheap, and it serialises as those bytes in Base64.
///
/// It is scaled to at most 4,096 pixels a side, and encoded once in a conversation. Its tokens are framed as
/// upstream's `mtmd` does it. For SmolVLM that gives transformers' tokens, but for a space after `User:` when
/// a message starts with a picture.
#[derive(Clone)]
pub struct Picture(Arc<File>);

struct File {
    bytes: Vec<u8>,
    digest: [u8; 32],
    size: (u32, u32),
}

impl Picture {
    /// What stands in [`Output::prompt_tokens`](crate::Output::prompt_tokens) for each place that a picture fills.
    pub const TOKEN: Token = Token::MAX;

    /// Reads a file, whatever its name's ending.
    #[cfg(feature = "pictures")]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        use std::io::Read;

        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let named = |problem: String, fix| {
            Error::invalid("a picture", format!("{}: {problem}", path.display()), fix)
        };
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| named(error.to_string(), "check the path".into()))?;
        Self::new(bytes).map_err(|error| match error {
            Error::InvalidInput { problem, fix, .. } => named(problem, fix),
            error => error,
        })
    }

    /// Takes the contents of a file.
    #[cfg(feature = "pictures")]
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(bytes.into())
    }

    fn new(bytes: Vec<u8>) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            let problem = format!("it is past the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::invalid("a picture", problem, "scale it down"));
        }
        Ok(Self(Arc::new(File {
            size: pixels::size(&bytes)?,
            digest: Sha256::digest(&bytes).into(),
            bytes,
        })))
    }

    /// The contents of its file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub(super) fn digest(&self) -> &[u8; 32] {
        &self.0.digest
    }

    /// As it is decoded.
    pub(super) fn size(&self) -> (u32, u32) {
        self.0.size
    }
}

impl PartialEq for Picture {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Picture {}

impl fmt::Debug for Picture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Picture({} bytes)", self.bytes().len())
    }
}

impl Serialize for Picture {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.bytes()))
    }
}

impl<'de> Deserialize<'de> for Picture {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        Self::new(bytes.map_err(de::Error::custom)?).map_err(de::Error::custom)
    }
}
