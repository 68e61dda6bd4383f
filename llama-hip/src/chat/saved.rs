//! The file format of a saved chat. Version 2 is version 1 with pictures in its messages, and is
//! written only for those.
//!
//! The first line is a JSON object with the messages. The rest of the file, if there is any, is the
//! cache: a SHA-256, a token count, the tokens, and llama.cpp's state, with numbers as little-endian
//! `u32`. The hash covers the model's identity and all that follows the hash, so a cache that is
//! damaged, or from another model or build, is never given to llama.cpp.

use std::borrow::Cow;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use ggml_hip_layout::scratch::Scratch;
use ggml_hip_layout::text::without_bom;
use llama_hip_schema::json::check_size;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::generate::SequenceSnapshot;
use crate::{Error, Message, Result, Token};

const FORMAT: &str = "llama-hip-chat";
const WITH_PICTURES: u32 = 2;
const MAX_FIRST_LINE: usize = 256 << 20;
/// Linux's limit.
const MAX_LINKS: usize = 40;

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

pub(crate) struct SavedChat<'a> {
    pub(crate) messages: Cow<'a, [Message]>,
    pub(crate) first_shown: usize,
    pub(crate) cache: Option<SequenceSnapshot>,
}

impl SavedChat<'_> {
    pub(crate) fn write(self, path: &Path, identity: &str) -> Result<()> {
        let failed = |error: io::Error| Error::SavedChat {
            path: path.to_owned(),
            reason: error.to_string(),
            fix: "check the folder's rights and free space",
        };
        let is_plain = self.messages.iter().all(|it| it.pictures.is_empty());
        let header = Header {
            format: FORMAT.into(),
            version: if is_plain { 1 } else { WITH_PICTURES },
            messages: self.messages,
            first_shown: self.first_shown,
        };
        let line = serde_json::to_vec(&header).map_err(|error| failed(error.into()))?;
        check_size("the chat's messages", line.len() + 1, MAX_FIRST_LINE)?;

        let permissions = check_replaceable(path)?;
        let write = || {
            let path = &behind_links(path);
            let (aside, file) = Scratch::file(path.parent().unwrap_or(path))?;
            let mut file = BufWriter::new(file);
            file.write_all(&line)?;
            file.write_all(b"\n")?;
            if let Some(SequenceSnapshot { tokens, state }) = &self.cache {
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
            if let Some(permissions) = permissions {
                file.set_permissions(permissions)?;
            }
            file.sync_all()?;
            drop(file);
            ggml_hip_layout::files::rename(aside.path(), path)
        };
        write().map_err(failed)
    }

    /// With no `identity`, any cache is left unread.
    pub(crate) fn read(path: &Path, identity: Option<&str>) -> Result<Self> {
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
        let line = first_line(&mut file).map_err(unreadable)?;
        let line = without_bom(str::from_utf8(&line).map_err(|error| foreign(error.to_string()))?);

        let signature: Signature =
            serde_json::from_str(line).map_err(|error| foreign(error.to_string()))?;
        if signature.format != FORMAT {
            return Err(foreign(format!("its format is not `{FORMAT}`")));
        }
        if signature.version == WITH_PICTURES && !cfg!(feature = "pictures") {
            return Err(Error::no_pictures());
        }
        if !(1..=WITH_PICTURES).contains(&signature.version) {
            return Err(failed(
                format!(
                    "it has format version {}, and this build reads up to {WITH_PICTURES}",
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
            cache: identity.and_then(|identity| read_cache(file, identity)),
        })
    }
}

fn first_line(file: impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    file.take(MAX_FIRST_LINE as u64)
        .read_until(b'\n', &mut line)?;
    Ok(line)
}

/// Only a saved chat or an empty file may be replaced. Gives its permissions, if there is one.
fn check_replaceable(path: &Path) -> Result<Option<Permissions>> {
    let refused = |reason: String| Error::SavedChat {
        path: path.to_owned(),
        reason,
        fix: "save under another name",
    };
    let unreadable = |error: io::Error| refused(error.to_string());
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => metadata.map_err(unreadable)?,
    };
    let is_saved_chat = || {
        let line = first_line(BufReader::new(File::open(path)?))?;
        let signature = serde_json::from_str(without_bom(&String::from_utf8_lossy(&line)));
        Ok(line.is_empty() || signature.is_ok_and(|it: Signature| it.format == FORMAT))
    };
    if !metadata.is_file() || !is_saved_chat().map_err(unreadable)? {
        return Err(refused("it exists, and is not a saved chat".into()));
    }
    if metadata.permissions().readonly() {
        return Err(refused("it is read-only".into()));
    }
    Ok(Some(metadata.permissions()))
}

/// The file that `path` leads to. Unlike `canonicalize`, this also follows a link to one that is not there yet.
fn behind_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}

fn read_cache(mut file: impl Read, identity: &str) -> Option<SequenceSnapshot> {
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
    Some(SequenceSnapshot {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn save(path: &Path, text: &str) -> Result<()> {
        let chat = SavedChat {
            messages: vec![Message::user(text)].into(),
            first_shown: 0,
            cache: None,
        };
        chat.write(path, "")
    }

    #[test]
    fn only_a_saved_chat_or_an_empty_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes");
        for contents in [
            &b"mine"[..],
            b"\nmine",
            b"\xff",
            br#"{"format":"x","version":1}"#,
        ] {
            fs::write(&path, contents).unwrap();
            assert!(
                save(&path, "a")
                    .unwrap_err()
                    .message()
                    .contains("not a saved chat")
            );
            assert_eq!(fs::read(&path).unwrap(), contents);
        }
        assert!(save(folder.path(), "a").is_err());
        fs::write(&path, "").unwrap();
        for text in ["a", "b"] {
            save(&path, text).unwrap();
            assert_eq!(
                SavedChat::read(&path, None).unwrap().messages[0].content,
                text
            );
        }
    }

    #[cfg(unix)]
    #[test]
    fn links_and_permissions_stay() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let [link, file] = ["link", "file"].map(|name| folder.path().join(name));
        symlink("file", &link).unwrap();
        save(&link, "a").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o664)).unwrap();
        save(&link, "b").unwrap();
        assert!(link.is_symlink());
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o664
        );

        fs::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
        assert!(
            save(&link, "c")
                .unwrap_err()
                .message()
                .contains("read-only")
        );
        assert_eq!(
            SavedChat::read(&file, None).unwrap().messages[0].content,
            "b"
        );
    }
}
