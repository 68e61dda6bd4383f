//! Writes GGUF version 3.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::convert;
use super::metadata::{Encode, Metadata};
use super::tensors::Tensor;
use crate::SourceError;
use crate::gguf::{ALIGNMENT, RawHeader};

/// Between two reports of progress.
const COPY_BYTES: u64 = 64 << 20;

/// `progress` gets the bytes of weights written so far, and their total.
pub(super) fn write(
    path: &Path,
    metadata: &Metadata,
    tensors: &[Tensor],
    progress: &mut dyn FnMut(u64, u64) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let cannot_write = SourceError::io("write", path);
    let mut file = File::create(path).map_err(&cannot_write)?;
    let mut put = |bytes: &[u8]| file.write_all(bytes).map_err(&cannot_write);
    let header = header(metadata, tensors);
    put(&header)?;
    put(&padding(header.len() as u64))?;

    let total = tensors.iter().map(Tensor::bytes).sum();
    let mut done = 0;
    for tensor in tensors {
        convert::stream(tensor, &mut |bytes| {
            put(bytes)?;
            done += bytes.len() as u64;
            progress(done, total)
        })?;
        put(&padding(tensor.bytes()))?;
    }
    Ok(())
}

/// Writes the tensors of the file `from`, whose header is `old`, under other metadata.
pub(super) fn rewrite(
    path: &Path,
    metadata: &Metadata,
    (from, old): (&Path, &RawHeader),
    progress: &mut dyn FnMut(u64, u64) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let (cannot_read, cannot_write) = (
        SourceError::io("read", from),
        SourceError::io("write", path),
    );
    let mut header = start(metadata, old.tensor_count);
    let data_start = old.table.end.next_multiple_of(ALIGNMENT);
    let mut open = || {
        let mut source = File::open(from)?;
        source.seek(SeekFrom::Start(old.table.start))?;
        ((&source).take(old.table.end - old.table.start)).read_to_end(&mut header)?;
        source.seek(SeekFrom::Start(data_start))?;
        Ok((source.metadata()?.len().saturating_sub(data_start), source))
    };
    let (total, source) = open().map_err(cannot_read)?;
    header.extend(padding(header.len() as u64));
    let mut file = File::create(path).map_err(&cannot_write)?;
    file.write_all(&header).map_err(&cannot_write)?;
    for done in (0..total).step_by(COPY_BYTES as usize) {
        progress(done, total)?;
        io::copy(&mut (&source).take(COPY_BYTES), &mut file).map_err(&cannot_write)?;
    }
    progress(total, total)
}

fn padding(bytes: u64) -> Vec<u8> {
    vec![0; (bytes.next_multiple_of(ALIGNMENT) - bytes) as usize]
}

/// All that comes before the table of tensors.
fn start(metadata: &Metadata, tensor_count: u64) -> Vec<u8> {
    let mut out = b"GGUF".to_vec();
    3u32.encode(&mut out);
    tensor_count.encode(&mut out);
    metadata.encode(&mut out);
    out
}

fn header(metadata: &Metadata, tensors: &[Tensor]) -> Vec<u8> {
    let mut out = start(metadata, tensors.len() as u64);
    let mut offset = 0u64;
    for tensor in tensors {
        tensor.name.as_str().encode(&mut out);
        (tensor.shape.len() as u32).encode(&mut out);
        tensor
            .shape
            .iter()
            .rev()
            .for_each(|extent| extent.encode(&mut out));
        (tensor.float as u32).encode(&mut out);
        offset.encode(&mut out);
        offset += tensor.bytes().next_multiple_of(ALIGNMENT);
    }
    out
}
