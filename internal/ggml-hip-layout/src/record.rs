//! The build record: the text in a program that says where its native libraries were put.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::manifest::Manifest;

/// Comes before the JSON, so that the record can be found in an executable. It ends in the
/// version of the record's format.
pub const MARKER: &str = "llama-hip build record 1:";

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub dir: PathBuf,
    /// `None` if the libraries were in a named folder with no manifest.
    pub manifest: Option<Manifest>,
}

impl Record {
    pub fn encode(&self) -> serde_json::Result<String> {
        Ok(format!("{MARKER}{}", serde_json::to_string(self)?))
    }

    /// Reads the record at the start of `bytes`, whatever follows it.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let json = bytes.strip_prefix(MARKER.as_bytes())?;
        Self::deserialize(&mut serde_json::Deserializer::from_slice(json)).ok()
    }
}
