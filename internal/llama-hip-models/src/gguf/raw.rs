//! A header as it is stored, for writing a file again with other metadata.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::Kind;
use super::header::Header;
use super::metadata::Entry;
use crate::GgufError;

pub(crate) struct RawHeader {
    /// Each key's type and value.
    pub entries: BTreeMap<String, Vec<u8>>,
    pub tensor_count: u64,
    /// Where the table of tensors lies in the file.
    pub table: Range<u64>,
}

impl RawHeader {
    pub fn read(path: &Path) -> Result<Self, GgufError> {
        let header = Header::read(path)?;
        let entries = header.metadata.0.iter();
        Ok(Self {
            entries: (entries.map(|(key, entry)| (key.clone(), encoded(entry)))).collect(),
            tensor_count: header.tensors.len() as u64,
            table: header.table,
        })
    }
}

fn encoded(entry: &Entry) -> Vec<u8> {
    let kind = (entry.kind as u32).to_le_bytes();
    match entry.len.map(|len| (len as u64).to_le_bytes()) {
        Some(len) => [&Kind::LIST.to_le_bytes()[..], &kind, &len, &entry.bytes].concat(),
        None => [&kind[..], &entry.bytes].concat(),
    }
}
