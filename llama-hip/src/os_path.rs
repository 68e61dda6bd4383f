//! A path or a model's name in serialised options.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// `PathBuf` itself cannot be serialised unless it is UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Encoded", into = "Encoded")]
pub(crate) struct OsPath(pub(crate) PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Encoded {
    Text(String),
    Raw(OsString),
}

impl From<OsPath> for Encoded {
    fn from(path: OsPath) -> Self {
        (path.0.into_os_string().into_string()).map_or_else(Self::Raw, Self::Text)
    }
}

impl From<Encoded> for OsPath {
    fn from(encoded: Encoded) -> Self {
        match encoded {
            Encoded::Text(text) => Self(text.into()),
            Encoded::Raw(raw) => Self(raw.into()),
        }
    }
}
