//! The file format of a saved chat, version 1.
//!
//! The first line is a JSON object with the messages. The rest of the file, if there is any, is the
//! cache: a SHA-256, a token count, the tokens, and llama.cpp's state, with numbers as little-endian
//! `u32`. The hash covers the model's identity and all that follows the hash, so a cache that is
//! damaged, or from another model or build, is never given to llama.cpp.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::generate::Snapshot;
use crate::text::without_bom;
use crate::{Error, Message, Result, Token};

const FORMAT: &str = "llama-hip-chat";
const VERSION: u32 = 1;
const MAX_FIRST_LINE: usize = 256 << 20;

#[derive(Deserialize)]
struct Signature {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header<'a> {
    format: Cow<'a, str>,
    version: u32,
    messages: Cow<'a, [Message]>,
    #[serde(default)]
    first_shown: usize,
}

pub(super) struct SavedChat<'a> {
    pub(super) messages: Cow<'a, [Message]>,
    pub(super) first_shown: usize,
    pub(super) cache: Option<Snapshot>,
}

impl SavedChat<'_> {
    pub(super) fn write(self, path: &Path, identity: &str) -> Result<()> {
        let failed = |error: io::Error| Error::SavedChat {
            path: path.to_owned(),
            reason: error.to_string(),
            fix: "check the folder's rights and free space",
        };
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            messages: self.messages,
            first_shown: self.first_shown,
        };
        let line = serde_json::to_vec(&header).map_err(|error| failed(error.into()))?;
        Error::check_size("the chat's messages", line.len() + 1, MAX_FIRST_LINE)?;

        let write = || {
            let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(
                path.parent().unwrap_or(path),
            )?);
            file.write_all(&line)?;
            file.write_all(b"\n")?;
            if let Some(Snapshot { tokens, state }) = &self.cache {
                let tokens: Vec<u8> = [tokens.len() as u32]
                    .iter()
                    .chain(tokens)
                    .flat_map(|number| number.to_le_bytes())
                    .collect();
                for part in [&checksum(identity, &tokens, state)[..], &tokens, state] {
                    file.write_all(part)?;
                }
            }
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(failed)
    }

    pub(super) fn read(path: &Path, identity: &str) -> Result<Self> {
        let failed = |reason: String, fix| Error::SavedChat {
            path: path.to_owned(),
            reason,
            fix,
        };
        let unreadable = |error: io::Error| failed(error.to_string(), "check the path");
        let foreign = |reason| {
            failed(
                format!("it is not a saved chat, or its messages are damaged: {reason}"),
                "open another file",
            )
        };

        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let mut line = Vec::new();
        file.by_ref()
            .take(MAX_FIRST_LINE as u64)
            .read_until(b'\n', &mut line)
            .map_err(unreadable)?;
        let line = without_bom(str::from_utf8(&line).map_err(|error| foreign(error.to_string()))?);

        let signature: Signature =
            serde_json::from_str(line).map_err(|error| foreign(error.to_string()))?;
        if signature.format != FORMAT {
            return Err(foreign(format!("its format is not `{FORMAT}`")));
        }
        if signature.version != VERSION {
            return Err(failed(
                format!(
                    "it has format version {}, and this build reads {VERSION}",
                    signature.version
                ),
                "update llama-hip",
            ));
        }
        let header: Header<'_> =
            serde_json::from_str(line).map_err(|error| foreign(error.to_string()))?;
        Ok(Self {
            first_shown: header.first_shown.min(header.messages.len()),
            messages: header.messages,
            cache: read_cache(file, identity),
        })
    }
}

fn read_cache(mut file: impl Read, identity: &str) -> Option<Snapshot> {
    let (mut expected, mut rest) = ([0; 32], Vec::new());
    file.read_exact(&mut expected)
        .and_then(|()| file.read_to_end(&mut rest))
        .ok()?;
    if checksum(identity, &rest, &[]) != expected {
        return None;
    }
    let (&count, numbers) = rest.as_chunks().0.split_first()?;
    let tokens: Vec<_> = numbers
        .get(..u32::from_le_bytes(count) as usize)?
        .iter()
        .copied()
        .map(Token::from_le_bytes)
        .collect();
    rest.drain(..size_of::<Token>() * (1 + tokens.len()));
    Some(Snapshot {
        tokens,
        state: rest,
    })
}

fn checksum(identity: &str, first: &[u8], second: &[u8]) -> [u8; 32] {
    Sha256::new()
        .chain_update(Sha256::digest(identity))
        .chain_update(first)
        .chain_update(second)
        .finalize()
        .into()
}
