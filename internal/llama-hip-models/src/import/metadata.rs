//! GGUF's metadata, as it is written.

use crate::gguf::{Kind, RawHeader};

/// What quantising sets. It also adds keys that start with `quantize.`.
const QUANTIZED: [&str; 2] = ["general.file_type", "general.quantization_version"];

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
    /// Each key, with its encoded type and value.
    entries: Vec<(String, Vec<u8>)>,
}

impl Metadata {
    pub fn new(architecture: &'static str) -> Self {
        let mut metadata = Self {
            architecture,
            entries: Vec::new(),
        };
        metadata.set("general.architecture", architecture);
        metadata
    }

    pub fn set<T: Encode>(&mut self, key: &str, value: T) {
        let bytes = self.emptied(key);
        (T::KIND as u32).encode(bytes);
        value.encode(bytes);
    }

    /// Sets a key under the architecture's prefix.
    pub fn set_own(&mut self, key: &str, value: impl Encode) {
        self.set(&format!("{}.{key}", self.architecture), value);
    }

    pub fn set_list<T: Encode>(&mut self, key: &str, items: impl ExactSizeIterator<Item = T>) {
        let bytes = self.emptied(key);
        Kind::LIST.encode(bytes);
        (T::KIND as u32).encode(bytes);
        (items.len() as u64).encode(bytes);
        items.for_each(|item| item.encode(bytes));
    }

    /// The number of keys, and their entries.
    pub fn encode(&self, out: &mut Vec<u8>) {
        (self.entries.len() as u64).encode(out);
        for (key, value) in &self.entries {
            key.as_str().encode(out);
            out.extend_from_slice(value);
        }
    }

    /// Takes over what quantising did to that file.
    pub fn quantized_as(&mut self, header: &RawHeader) {
        for (key, value) in &header.entries {
            if is_from_quantizing(key) {
                self.emptied(key).extend_from_slice(value);
            }
        }
    }

    /// Whether the file has these entries, in any format.
    pub fn is_within(&self, header: &RawHeader) -> bool {
        self.differences(header).next().is_none()
    }

    pub fn is_all_of(&self, header: &RawHeader) -> bool {
        self.entries.len() == header.entries.len() && self.is_within(header)
    }

    /// Whether it describes that file's tensors.
    pub fn fits(&self, header: &RawHeader) -> bool {
        let is_shape = |key: &str| key.starts_with(self.architecture) && !key.contains("image_");
        !self.differences(header).any(is_shape)
    }

    fn differences(&self, header: &RawHeader) -> impl Iterator<Item = &str> {
        (self.entries.iter())
            .filter(|(key, value)| {
                !is_from_quantizing(key) && header.entries.get(key) != Some(value)
            })
            .map(|(key, _)| key.as_str())
    }

    fn emptied(&mut self, key: &str) -> &mut Vec<u8> {
        self.entries.retain(|(known, _)| known != key);
        let place = self.entries.len();
        self.entries.push((key.to_owned(), Vec::new()));
        &mut self.entries[place].1
    }
}

fn is_from_quantizing(key: &str) -> bool {
    QUANTIZED.contains(&key) || key.starts_with("quantize.")
}
