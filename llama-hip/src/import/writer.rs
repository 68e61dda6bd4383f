//! Writes GGUF version 3.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::convert;
use super::metadata::{Encode, Metadata};
use super::tensors::Tensor;
use crate::SourceError;
use crate::gguf::ALIGNMENT;

/// `progress` gets the bytes of weights written so far, and their total.
pub(super) fn write(
    path: &Path,
    metadata: &Metadata,
    tensors: &[Tensor],
    progress: &mut dyn FnMut(u64, u64) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let cannot_write = SourceError::io("write", path);
    let padding = |bytes: u64| vec![0; (bytes.next_multiple_of(ALIGNMENT) - bytes) as usize];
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

fn header(metadata: &Metadata, tensors: &[Tensor]) -> Vec<u8> {
    let mut out = b"GGUF".to_vec();
    3u32.encode(&mut out);
    (tensors.len() as u64).encode(&mut out);
    let (keys, entries) = metadata.encoded();
    keys.encode(&mut out);
    out.extend_from_slice(entries);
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
