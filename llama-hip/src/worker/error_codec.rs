//! An `Error` on its way between processes, so that a program can match it as if there were one.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Deserializer, Serialize};

use crate::lock::lock;
use crate::{CpuReason, Diagnostic, Error, GgufError, LoadError, Shortfall, SourceError, Token};

/// Under another name, serde does not try to borrow it from the input.
type Fixed = &'static str;

/// Both sides are one program, which has only so many of these texts.
fn interned<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fixed, D::Error> {
    static KNOWN: Mutex<BTreeSet<Fixed>> = Mutex::new(BTreeSet::new());
    let (text, mut known) = (String::deserialize(deserializer)?, lock(&KNOWN));
    let text = known.get(&*text).copied().unwrap_or_else(|| text.leak());
    known.insert(text);
    Ok(text)
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
#[allow(dead_code, reason = "it only gives serde the shape")]
enum Shape {
    Load {
        path: PathBuf,
        llama_cpp: String,
        reason: String,
    },
    NoGpu(CpuReason),
    OutOfMemory(Box<Shortfall>),
    InvalidInput {
        #[serde(deserialize_with = "interned")]
        what: Fixed,
        problem: String,
        fix: String,
    },
    Unsupported {
        #[serde(deserialize_with = "interned")]
        action: Fixed,
        #[serde(deserialize_with = "interned")]
        fix: Fixed,
    },
    TooLong {
        tokens: usize,
        limit: usize,
        index: Option<usize>,
        #[serde(deserialize_with = "interned")]
        fix: Fixed,
    },
    UnknownToken {
        token: Token,
        vocabulary_size: usize,
    },
    Tokenizer {
        reason: String,
    },
    Template {
        reason: String,
    },
    Constraint {
        reason: String,
    },
    Output {
        text: String,
        reason: String,
        #[serde(deserialize_with = "interned")]
        fix: Fixed,
    },
    Inference {
        reason: String,
    },
    Internal {
        reason: String,
    },
    Cancelled,
    QueueFull {
        limit: usize,
    },
    Overwritten {
        path: PathBuf,
    },
    Remote {
        address: String,
        reason: String,
        #[serde(deserialize_with = "interned")]
        fix: Fixed,
    },
    // These hold the system's errors, or never arise in a worker.
    #[serde(skip)]
    Library(LoadError),
    #[serde(skip)]
    Source(SourceError),
    #[serde(skip)]
    Gguf(GgufError),
    #[serde(skip)]
    SavedChat {
        path: PathBuf,
        reason: String,
        fix: Fixed,
    },
    #[serde(skip)]
    TooManySteps {
        limit: usize,
    },
    #[serde(skip)]
    Unloaded,
    #[serde(skip)]
    Worker(Diagnostic),
}

/// `None` for a kind that cannot cross.
pub(super) fn encode(error: &Error) -> Option<Box<str>> {
    let value = Shape::serialize(error, serde_json::value::Serializer).ok()?;
    Some(value.to_string().into())
}

pub(super) fn decode(encoded: &str) -> Option<Error> {
    Shape::deserialize(&mut serde_json::Deserializer::from_str(encoded)).ok()
}
