//! Compressed libraries, as a program carries them and as the ready-built packages hold them.
//!
//! A pack is a line that names its format, a line of JSON that lists its files, and their contents in one Zstandard
//! frame. Packs may follow one another.

use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;

use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Diagnostic;
use crate::error::cannot_read;
use crate::files::{file_name, hex};

/// It ends in the version of the format.
const MAGIC: &[u8] = b"llama-hip pack 1\n";
/// The most that is allocated on a header's word alone.
const MAX_RESERVED: u64 = 256 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    pub name: String,
    pub size: u64,
    pub sha256: String,
    pub is_executable: bool,
}

#[derive(Serialize, Deserialize)]
struct Header {
    files: Vec<Packed>,
    frame_size: usize,
}

#[derive(Debug)]
pub struct Pack<'a> {
    pub files: Vec<Packed>,
    frame: &'a [u8],
}

#[derive(Debug)]
pub enum Error {
    /// How the pack is damaged.
    Damaged(String),
    /// Why its files could not be put in a folder.
    Unwritable(Diagnostic),
}

impl<'a> Pack<'a> {
    /// Reads the headers of the packs in `bytes`. Nothing is decompressed.
    pub fn parse_all(mut bytes: &'a [u8]) -> Result<Vec<Self>, Error> {
        let damaged = |how: &str| Error::Damaged(how.to_owned());
        let mut packs = Vec::new();
        while !bytes.is_empty() {
            let rest = bytes.strip_prefix(MAGIC);
            let rest = rest.ok_or_else(|| damaged("it has no header of this release's"))?;
            let line = rest.split_inclusive(|&byte| byte == b'\n').next();
            let line = line.unwrap_or_default();
            let Header { files, frame_size } =
                serde_json::from_slice(line).map_err(|error| damaged(&error.to_string()))?;
            if !files.iter().all(|file| is_plain_name(&file.name)) {
                return Err(damaged("it names a file outside its folder"));
            }
            let split = rest[line.len()..].split_at_checked(frame_size);
            let (frame, rest) = split.ok_or_else(|| damaged("it is cut short"))?;
            packs.push(Self { files, frame });
            bytes = rest;
        }
        Ok(packs)
    }

    /// Gives `take` each file's content, once that has matched its hash.
    pub fn for_each(
        &self,
        mut take: impl FnMut(&Packed, &[u8]) -> Result<(), Diagnostic>,
    ) -> Result<(), Error> {
        let mut frame =
            StreamingDecoder::new(self.frame).map_err(|error| Error::Damaged(error.to_string()))?;
        let mut content = Vec::new();
        for file in &self.files {
            content.clear();
            content.reserve(file.size.min(MAX_RESERVED) as usize);
            let read = frame.by_ref().take(file.size).read_to_end(&mut content);
            if read.is_err() || sha256(&content) != file.sha256 {
                return Err(Error::Damaged(format!(
                    "{} does not match its hash",
                    file.name
                )));
            }
            take(file, &content).map_err(Error::Unwritable)?;
        }
        Ok(())
    }
}

/// A pack of `paths`. `compress` makes a Zstandard frame.
pub fn make(
    paths: &[PathBuf],
    compress: impl FnOnce(&[u8]) -> io::Result<Vec<u8>>,
) -> Result<Vec<u8>, Diagnostic> {
    let (mut files, mut contents) = (Vec::new(), Vec::new());
    for path in paths {
        let content = fs::read(path).map_err(cannot_read(path))?;
        files.push(Packed {
            name: file_name(path),
            size: content.len() as u64,
            sha256: sha256(&content),
            is_executable: is_executable(&fs::metadata(path).map_err(cannot_read(path))?),
        });
        contents.extend_from_slice(&content);
    }
    let pack = compress(&contents).and_then(|frame| {
        let frame_size = frame.len();
        let header = serde_json::to_vec(&Header { files, frame_size })?;
        Ok([MAGIC, &header, b"\n", &frame].concat())
    });
    pack.map_err(|error| {
        let cause = format!("cannot compress the libraries: {error}");
        Diagnostic::new(cause, "correct that, and try again").with_source(error)
    })
}

/// Needs no other program, and is quick even in an unoptimised build script.
pub fn compress_quickly(contents: &[u8]) -> io::Result<Vec<u8>> {
    Ok(compress_to_vec(contents, CompressionLevel::Fastest))
}

pub fn sha256(content: &[u8]) -> String {
    hex(&Sha256::digest(content))
}

#[cfg(unix)]
pub(crate) fn is_executable(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o100 != 0
}

#[cfg(not(unix))]
pub(crate) fn is_executable(_: &fs::Metadata) -> bool {
    false
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', ':'])
}
