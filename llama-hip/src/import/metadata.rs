//! GGUF's metadata, as it is written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::ModelInfo;
use crate::gguf::Kind;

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
encode_numbers!(u8: U8, u32: U32, i32: I32, u64: U64, f32: F32);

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
    /// Where each entry starts in `bytes`.
    starts: Vec<usize>,
    bytes: Vec<u8>,
}

impl Metadata {
    pub fn new(architecture: &'static str) -> Self {
        let mut metadata = Self {
            architecture,
            starts: Vec::new(),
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

    /// The number of keys, and their encoded entries.
    pub fn encoded(&self) -> (u64, &[u8]) {
        (self.starts.len() as u64, &self.bytes)
    }

    /// Whether the file is a whole GGUF that starts with these entries. Quantising moves and changes
    /// `general.file_type`, so that is left out.
    pub fn agrees_with(&self, path: &Path) -> bool {
        const BYTES_BEFORE_METADATA: usize = 24;
        let mut head = vec![0; BYTES_BEFORE_METADATA + self.bytes.len()];
        let ends = self
            .starts
            .iter()
            .copied()
            .skip(1)
            .chain([self.bytes.len()]);
        let mut entries = (self.starts.iter().zip(ends))
            .map(|(&start, end)| &self.bytes[start..end])
            .filter(|entry| !entry[size_of::<u64>()..].starts_with(b"general.file_type"));
        (File::open(path).and_then(|mut file| file.read_exact(&mut head))).is_ok()
            && entries.all(|entry| head.windows(entry.len()).any(|bytes| bytes == entry))
            && ModelInfo::read(path).is_ok()
    }

    fn start(&mut self, key: &str, type_id: u32) {
        self.starts.push(self.bytes.len());
        key.encode(&mut self.bytes);
        type_id.encode(&mut self.bytes);
    }
}
