//! Metadata stays in its stored encoding and is decoded on request: a vocabulary decoded into
//! owned strings takes several times the memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

/// A value in a GGUF's metadata, borrowed from its [`ModelInfo`](super::ModelInfo).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetadataValue<'a> {
    /// An integer of any stored width and sign.
    Integer(i128),
    /// A floating-point number of either stored width.
    Float(f64),
    /// A flag.
    Bool(bool),
    /// Text, with U+FFFD in place of bytes that are not UTF-8.
    Text(Cow<'a, str>),
    /// Values of one type.
    List(MetadataList<'a>),
}

impl fmt::Display for MetadataValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::List(list) => write!(f, "[{} values]", list.len()),
        }
    }
}

/// An iterator over a list in a GGUF's metadata.
#[derive(Clone, PartialEq)]
pub struct MetadataList<'a> {
    kind: Kind,
    len: usize,
    bytes: &'a [u8],
}

impl<'a> MetadataList<'a> {
    fn next_bytes(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        let (size, rest) = match self.kind.size() {
            Some(size) => (size, self.bytes),
            None => {
                let (size, rest) = self.bytes.split_first_chunk()?;
                (u64::from_le_bytes(*size) as usize, rest)
            }
        };
        let (item, rest) = rest.split_at_checked(size)?;
        self.bytes = rest;
        Some(item)
    }
}

impl<'a> Iterator for MetadataList<'a> {
    type Item = MetadataValue<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.next_bytes()?;
        let widened = |fill: u8| {
            let mut wide = [fill; 16];
            wide[..bytes.len()].copy_from_slice(bytes);
            MetadataValue::Integer(i128::from_le_bytes(wide))
        };
        Some(match self.kind {
            Kind::U8 | Kind::U16 | Kind::U32 | Kind::U64 => widened(0),
            Kind::I8 | Kind::I16 | Kind::I32 | Kind::I64 => {
                widened(if *bytes.last()? < 0x80 { 0 } else { 0xff })
            }
            Kind::F32 => MetadataValue::Float(f32::from_le_bytes(*bytes.first_chunk()?).into()),
            Kind::F64 => MetadataValue::Float(f64::from_le_bytes(*bytes.first_chunk()?)),
            Kind::Bool => MetadataValue::Bool(bytes != [0]),
            Kind::Text => MetadataValue::Text(String::from_utf8_lossy(bytes)),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for MetadataList<'_> {}

impl fmt::Debug for MetadataList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{:?}; {}]", self.kind, self.len)
    }
}

/// The stored type of a single value, with GGUF's number for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    U8 = 0,
    I8 = 1,
    U16 = 2,
    I16 = 3,
    U32 = 4,
    I32 = 5,
    F32 = 6,
    Bool = 7,
    Text = 8,
    U64 = 10,
    I64 = 11,
    F64 = 12,
}

impl Kind {
    /// The type number that announces a list.
    pub const LIST: u32 = 9;

    pub fn from_id(id: u32) -> Option<Self> {
        use Kind::*;
        [U8, I8, U16, I16, U32, I32, F32, Bool, Text, U64, I64, F64]
            .into_iter()
            .find(|&kind| kind as u32 == id)
    }

    /// Text has no fixed size: its length comes first.
    pub fn size(self) -> Option<usize> {
        match self {
            Self::U8 | Self::I8 | Self::Bool => Some(1),
            Self::U16 | Self::I16 => Some(2),
            Self::U32 | Self::I32 | Self::F32 => Some(4),
            Self::U64 | Self::I64 | Self::F64 => Some(8),
            Self::Text => None,
        }
    }
}

pub(super) struct Entry {
    pub kind: Kind,
    /// The length of a list, or `None` for a single value.
    pub len: Option<usize>,
    pub bytes: Box<[u8]>,
}

impl Entry {
    fn items(&self) -> MetadataList<'_> {
        MetadataList {
            kind: self.kind,
            len: self.len.unwrap_or(1),
            bytes: &self.bytes,
        }
    }
}

#[derive(Default)]
pub(super) struct Metadata(pub BTreeMap<String, Entry>);

impl Metadata {
    pub fn get(&self, key: &str) -> Option<MetadataValue<'_>> {
        let entry = self.0.get(key)?;
        match entry.len {
            Some(_) => Some(MetadataValue::List(entry.items())),
            None => entry.items().next(),
        }
    }

    /// Fails if the key is present as anything but one value of `kind`.
    pub fn expect(&self, key: &str, kind: Kind) -> Result<(), String> {
        match self.0.get(key) {
            Some(entry) if entry.kind != kind || entry.len.is_some() => {
                Err(format!("{key} must be one value of type {kind:?}"))
            }
            _ => Ok(()),
        }
    }

    pub fn integer(&self, key: &str) -> Option<i128> {
        let MetadataValue::Integer(value) = self.get(key)? else {
            return None;
        };
        Some(value)
    }

    pub fn float(&self, key: &str) -> Option<f64> {
        let MetadataValue::Float(value) = self.get(key)? else {
            return None;
        };
        Some(value)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        let MetadataValue::Bool(value) = self.get(key)? else {
            return None;
        };
        Some(value)
    }

    /// Text as llama.cpp sees it: up to its first NUL.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.expect(key, Kind::Text).ok()?;
        self.c_strings(key).next().map(String::from_utf8_lossy)
    }

    /// A single integer, or each of a list of them.
    pub fn integers(&self, key: &str) -> impl Iterator<Item = i128> + use<'_> {
        self.0
            .get(key)
            .into_iter()
            .flat_map(Entry::items)
            .map_while(|value| match value {
                MetadataValue::Integer(value) => Some(value),
                _ => None,
            })
    }

    /// A single text, or each of a list of them, up to its first NUL.
    pub fn c_strings(&self, key: &str) -> impl Iterator<Item = &[u8]> + use<'_> {
        let mut items = self
            .0
            .get(key)
            .filter(|entry| entry.kind == Kind::Text)
            .map(Entry::items);
        std::iter::from_fn(move || {
            items
                .as_mut()?
                .next_bytes()?
                .split(|&byte| byte == 0)
                .next()
        })
    }

    pub fn list_len(&self, key: &str) -> Option<usize> {
        self.0.get(key)?.len
    }
}
