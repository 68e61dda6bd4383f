//! The checksums that the hub lists.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ggml_hip_layout::files::hex;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::listing::RemoteFile;
use crate::store::Reporter;
use crate::{FetchStage, SourceError};

const CHUNK_BYTES: usize = 1 << 20;

/// That of `path`, of the kind that `file` has.
pub(super) fn of(
    path: &Path,
    file: &RemoteFile,
    reporter: &mut Reporter<'_>,
) -> Result<String, SourceError> {
    match file.checksum.len() {
        64 => digest(Sha256::new(), path, file, reporter),
        _ => {
            let hasher = Sha1::new_with_prefix(format!("blob {}\0", file.size));
            digest(hasher, path, file, reporter)
        }
    }
}

fn digest(
    mut hasher: impl Digest,
    path: &Path,
    file: &RemoteFile,
    reporter: &mut Reporter<'_>,
) -> Result<String, SourceError> {
    let cannot_read = SourceError::io("read", path);
    let mut local = File::open(path).map_err(&cannot_read)?;
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut done = 0;
    while let count @ 1.. = local.read(&mut chunk).map_err(&cannot_read)? {
        hasher.update(&chunk[..count]);
        done += count as u64;
        reporter.report(FetchStage::Verify, &file.path, done, file.size)?;
    }
    Ok(hex(&hasher.finalize()))
}
