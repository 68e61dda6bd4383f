//! A blob grows under the name `CHECKSUM.incomplete`, and gets its own once it has been verified.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::background::{self, Background};
use super::cache::Cache;
use super::checksum;
use super::client::Client;
use super::listing::RemoteFile;
use crate::store::{Reporter, files};
use crate::{FetchStage, SourceError};

/// The pauses after attempts that gained nothing. A gain starts the list again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const CHUNK_BYTES: usize = 1 << 20;
const PARTIAL_ENDING: &str = "incomplete";

/// Refuses at once what would otherwise fill the disk, and fail only then.
pub(super) fn check_room(cache: &Cache, files: &[&RemoteFile]) -> Result<(), SourceError> {
    let lacking = |file: &&RemoteFile| {
        let blob = cache.blob(file);
        let held = size(&blob).or_else(|| size(&blob.with_extension(PARTIAL_ENDING)));
        file.size.saturating_sub(held.unwrap_or(0))
    };
    let needed = files.iter().map(lacking).fold(0, u64::saturating_add);
    let Some(blob) = files.first().map(|file| cache.blob(file)) else {
        return Ok(());
    };
    let folder = blob
        .ancestors()
        .find(|it| it.is_dir())
        .unwrap_or(Path::new("."));
    match fs4::statvfs(folder) {
        // Some network file systems give zero for every figure.
        Ok(disk) if disk.total_space() > 0 && disk.available_space() < needed => {
            Err(SourceError::NoRoom {
                path: folder.into(),
                needed,
                free: disk.available_space(),
            })
        }
        _ => Ok(()),
    }
}

/// The file's blob, downloaded if need be.
pub(super) fn blob(
    client: &Client,
    cache: &Cache,
    commit: &str,
    file: &RemoteFile,
    reporter: &mut Reporter<'_>,
) -> Result<PathBuf, SourceError> {
    let blob = cache.blob(file);
    let _lock = cache.lock(&file.checksum, &file.path, reporter)?;
    if file.is_at(&blob) {
        return Ok(blob);
    }
    files::create_parent(&blob)?;
    // The hub's tools call a repository without this folder corrupt.
    files::create_parent(&cache.snapshot(commit))?;
    let download = Download {
        client,
        commit,
        file,
        partial: blob.with_extension(PARTIAL_ENDING),
    };
    let is_resumed = download.received() > 0;
    match download.run(reporter) {
        // The fault may lie in the bytes that an earlier run left.
        Err(SourceError::ChecksumMismatch { .. }) if is_resumed => download.run(reporter)?,
        result => result?,
    }
    files::publish(&download.partial, &blob)?;
    Ok(blob)
}

struct Download<'a> {
    client: &'a Client,
    commit: &'a str,
    file: &'a RemoteFile,
    partial: PathBuf,
}

impl Download<'_> {
    fn received(&self) -> u64 {
        size(&self.partial).unwrap_or(0)
    }

    fn report(&self, done: u64, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        reporter.report(FetchStage::Download, &self.file.path, done, self.file.size)
    }

    fn run(&self, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        let mut pauses = RETRY_PAUSES.iter();
        let mut furthest = self.received();
        while let Err(error) = self.receive(reporter) {
            if self.received() > furthest {
                furthest = self.received();
                pauses = RETRY_PAUSES.iter();
            }
            match (&error, pauses.next()) {
                (SourceError::Network { .. }, Some(&pause)) => {
                    background::pause(pause, || self.report(self.received(), reporter))?
                }
                _ => return Err(error),
            }
        }
        self.verify(reporter)
    }

    fn receive(&self, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        let RemoteFile {
            path: name, size, ..
        } = self.file;
        let cannot_write = SourceError::io("write", &self.partial);
        let mut out = File::options()
            .create(true)
            .write(true)
            .truncate(false)
            .open(&self.partial)
            .map_err(&cannot_write)?;
        if self.received() >= *size {
            return Ok(());
        }
        self.report(self.received(), reporter)?;
        let (mut done, body) =
            self.client
                .open(self.commit, name, (self.received(), *size), reporter)?;
        out.set_len(done)
            .and_then(|()| out.seek(SeekFrom::Start(done)))
            .map_err(&cannot_write)?;

        let chunks = Background::new(chunks(body.into_reader().take(size - done)));
        while done < *size {
            let chunk = chunks
                .receive(|| self.report(done, reporter))?
                .map_err(|cause| {
                    (self.client).failure(name, format!("{cause} after {done} of {size} bytes"))
                })?;
            out.write_all(&chunk).map_err(&cannot_write)?;
            done += chunk.len() as u64;
            self.report(done, reporter)?;
        }
        Ok(())
    }

    fn verify(&self, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        let RemoteFile { path, checksum, .. } = self.file;
        let found = checksum::of(&self.partial, self.file, reporter)?;
        if found == *checksum {
            return Ok(());
        }
        fs::remove_file(&self.partial).map_err(SourceError::io("delete", &self.partial))?;
        Err(SourceError::ChecksumMismatch {
            file: path.clone(),
            expected: checksum.clone(),
            found,
        })
    }
}

/// Up to the end or the first error.
fn chunks(body: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let (mut body, mut buffer) = (Some(body), vec![0; CHUNK_BYTES]);
    std::iter::from_fn(move || match body.as_mut()?.read(&mut buffer) {
        Ok(0) => None,
        Ok(count) => Some(Ok(buffer[..count].to_vec())),
        Err(error) => body.take().map(|_| Err(error)),
    })
}

fn size(path: &Path) -> Option<u64> {
    Some(fs::metadata(path).ok()?.len())
}
