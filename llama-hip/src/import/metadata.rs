//! GGUF's metadata, as it is written.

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

    /// The number of keys, and their encoded entries.
    pub fn encoded(&self) -> (u64, &[u8]) {
        (self.count, &self.bytes)
    }

    fn start(&mut self, key: &str, type_id: u32) {
        self.count += 1;
        key.encode(&mut self.bytes);
        type_id.encode(&mut self.bytes);
    }
}
