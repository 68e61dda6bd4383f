//! A blob grows under the name `CHECKSUM.incomplete`, and gets its own once it has been verified.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ggml_hip_layout::files::hex;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::client::{Client, RemoteFile};
use crate::store::{Reporter, files};
use crate::{FetchStage, SourceError};

/// The pauses after attempts that gained nothing. A gain starts the list again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const CHUNK_BYTES: usize = 1 << 20;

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
        partial: blob.with_extension("incomplete"),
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

    fn run(&self, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        let mut pauses = RETRY_PAUSES.iter();
        let mut furthest = self.received();
        while let Err(error) = self.receive(reporter) {
            if self.received() > furthest {
                furthest = self.received();
                pauses = RETRY_PAUSES.iter();
            }
            match (&error, pauses.next()) {
                (SourceError::Network { .. }, Some(&pause)) => std::thread::sleep(pause),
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
        reporter.report(FetchStage::Download, name, self.received(), *size)?;
        let (mut done, body) = self.client.open(self.commit, self.file, self.received())?;
        out.set_len(done)
            .and_then(|()| out.seek(SeekFrom::Start(done)))
            .map_err(&cannot_write)?;

        let mut body = body.into_reader().take(size - done);
        let mut chunk = vec![0; CHUNK_BYTES];
        while done < *size {
            let count = match body.read(&mut chunk) {
                Ok(count @ 1..) => count,
                ended => {
                    let cause = ended
                        .err()
                        .map_or("the answer ended".to_owned(), |error| error.to_string());
                    return Err(self
                        .client
                        .failure(name, format!("{cause} after {done} of {size} bytes")));
                }
            };
            out.write_all(&chunk[..count]).map_err(&cannot_write)?;
            done += count as u64;
            reporter.report(FetchStage::Download, name, done, *size)?;
        }
        Ok(())
    }

    fn verify(&self, reporter: &mut Reporter<'_>) -> Result<(), SourceError> {
        let RemoteFile {
            path,
            size,
            checksum,
        } = self.file;
        let found = match checksum.len() {
            64 => self.digest(Sha256::new(), reporter)?,
            _ => self.digest(Sha1::new_with_prefix(format!("blob {size}\0")), reporter)?,
        };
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

    fn digest(
        &self,
        mut hasher: impl Digest,
        reporter: &mut Reporter<'_>,
    ) -> Result<String, SourceError> {
        let cannot_read = SourceError::io("read", &self.partial);
        let mut partial = File::open(&self.partial).map_err(&cannot_read)?;
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut done = 0;
        while let count @ 1.. = partial.read(&mut chunk).map_err(&cannot_read)? {
            hasher.update(&chunk[..count]);
            done += count as u64;
            reporter.report(FetchStage::Verify, &self.file.path, done, self.file.size)?;
        }
        Ok(hex(&hasher.finalize()))
    }
}

fn size(path: &Path) -> Option<u64> {
    Some(fs::metadata(path).ok()?.len())
}
