//! Writes GGUF version 3.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::convert;
use super::layout::Tensor;
use crate::SourceError;
use crate::gguf::{ALIGNMENT, Kind};

/// A type that GGUF metadata can hold.
pub(super) trait Encode {
    const KIND: Kind;

    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! encode_numbers {
    ($($number:ty: $kind:ident),*) => {$(
        impl Encode for $number {
            const KIND: Kind = Kind::$kind;

            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
encode_numbers!(u32: U32, i32: I32, u64: U64, f32: F32);

impl Encode for bool {
    const KIND: Kind = Kind::Bool;

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Encode for &str {
    const KIND: Kind = Kind::Text;

    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u64).encode(out);
        out.extend_from_slice(self.as_bytes());
    }
}

pub(super) struct Metadata {
    architecture: &'static str,
    count: u64,
    bytes: Vec<u8>,
}

impl Metadata {
    pub fn new(architecture: &'static str) -> Self {
        let mut metadata = Self {
            architecture,
            count: 0,
            bytes: Vec::new(),
        };
        metadata.set("general.architecture", architecture);
        metadata
    }

    pub fn set<T: Encode>(&mut self, key: &str, value: T) {
        self.start(key, T::KIND as u32);
        value.encode(&mut self.bytes);
    }

    /// Sets a key under the architecture's prefix.
    pub fn set_own(&mut self, key: &str, value: impl Encode) {
        self.set(&format!("{}.{key}", self.architecture), value);
    }

    pub fn set_list<T: Encode>(&mut self, key: &str, items: impl ExactSizeIterator<Item = T>) {
        self.start(key, Kind::LIST);
        (T::KIND as u32).encode(&mut self.bytes);
        (items.len() as u64).encode(&mut self.bytes);
        items.for_each(|item| item.encode(&mut self.bytes));
    }

    fn start(&mut self, key: &str, type_id: u32) {
        self.count += 1;
        key.encode(&mut self.bytes);
        type_id.encode(&mut self.bytes);
    }
}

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
    metadata.count.encode(&mut out);
    out.extend_from_slice(&metadata.bytes);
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
