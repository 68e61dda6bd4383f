//! Reads the header of a GGUF that lies on the hub, and little more of it.
//!
//! Nearly all of a header is its vocabulary, which a repository's quantisations share. So that is
//! read once. In a later file it is skipped, if it starts and ends with the same bytes.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use super::client::Client;
use super::listing::RemoteFile;
use crate::store::Reporter;
use crate::{SourceError, gguf};

/// Each request doubles what has been read, within these bounds.
const PIECE_BYTES: Range<usize> = 32 << 10..1 << 20;
/// How much of each end of a vocabulary is compared.
const COMPARED_BYTES: usize = 512;

pub(super) struct Headers {
    pub client: Client,
    pub commit: String,
    /// The longest that has been read.
    vocabulary: Vec<u8>,
}

impl Headers {
    pub fn new(client: Client, commit: String) -> Self {
        Self {
            client,
            commit,
            vocabulary: Vec::new(),
        }
    }

    pub fn read(
        &mut self,
        file: &RemoteFile,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<u8>, SourceError> {
        let mut start = FileStart {
            headers: self,
            file,
            reporter,
            bytes: Vec::new(),
            position: 0,
            received: 0,
            failure: None,
        };
        let extent = gguf::extent(Path::new(&file.path), &mut start, file.size);
        start.failure.map_or(Ok(()), Err)?;
        let (mut bytes, extent) = (start.bytes, extent?);
        bytes.truncate(extent.length);
        if extent.long_lists.len() > self.vocabulary.len() {
            self.vocabulary = bytes[extent.long_lists].into();
        }
        Ok(bytes)
    }
}

/// Fetches a file as far as it is read.
struct FileStart<'a, 'r> {
    headers: &'a Headers,
    file: &'a RemoteFile,
    reporter: &'a mut Reporter<'r>,
    bytes: Vec<u8>,
    position: usize,
    /// Those of the bytes that came over the network.
    received: usize,
    failure: Option<SourceError>,
}

impl FileStart<'_, '_> {
    fn fetch(&mut self, start: usize) -> Result<Vec<u8>, SourceError> {
        let length = (2 * self.received).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        let range = start as u64..self.file.size.min((start + length) as u64);
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let Headers { client, commit, .. } = self.headers;
        let piece = client.read_range(commit, &self.file.path, range, self.reporter)?;
        self.received += piece.len();
        Ok(piece)
    }

    fn extend(&mut self) -> Result<(), SourceError> {
        let old_length = self.bytes.len();
        let piece = self.fetch(old_length)?;
        self.bytes.extend(piece);

        let vocabulary = &self.headers.vocabulary;
        let Some(opening) = vocabulary.first_chunk::<COMPARED_BYTES>() else {
            return Ok(());
        };
        let unsearched = old_length.saturating_sub(COMPARED_BYTES - 1);
        let mut windows = self.bytes[unsearched..].windows(COMPARED_BYTES);
        let Some(start) = windows
            .position(|it| it == opening)
            .map(|at| unsearched + at)
        else {
            return Ok(());
        };
        let (most, ending) = vocabulary.split_at(vocabulary.len() - COMPARED_BYTES);
        // What has been received may have been read already, and so must stay as it is.
        if let Some(skipped) = most.strip_prefix(&self.bytes[start..]) {
            let piece = self.fetch(start + most.len())?;
            if piece.starts_with(ending) {
                self.bytes.extend([skipped, &piece].concat());
            }
        }
        Ok(())
    }
}

impl Read for FileStart<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position == self.bytes.len()
            && let Err(failure) = self.extend()
        {
            self.failure = Some(failure);
            return Err(io::ErrorKind::Other.into());
        }
        let count = (&self.bytes[self.position..]).read(buffer)?;
        self.position += count;
        Ok(count)
    }
}
