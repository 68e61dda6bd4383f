//! Parses everything in one GGUF file that comes before the weights.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::metadata::{Entry, Kind, Metadata};
use super::tensor::{Tensor, TensorType};
use crate::GgufError;

/// The largest vocabularies make headers of about 16 MiB.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_ENTRIES: u64 = 1 << 16;
const MAX_KEY_BYTES: u64 = 1024;
/// ggml keeps a name and its NUL in 64 bytes.
const MAX_TENSOR_NAME_BYTES: u64 = 63;
/// The default alignment, and the least that ggml's CPU buffers accept.
pub(crate) const ALIGNMENT: u64 = 32;

/// Only a vocabulary's lists have more items.
const LONG_LIST: usize = 1 << 12;

pub(super) struct Header {
    pub path: PathBuf,
    pub metadata: Arc<Metadata>,
    pub tensors: Vec<Tensor>,
    /// Where their table lies in the file.
    #[cfg(feature = "import")]
    pub table: Range<u64>,
}

/// Where the parts of a header lie in its file.
#[cfg(all(feature = "hub", feature = "import"))]
pub(crate) struct Extent {
    pub length: usize,
    /// From the first long list to the end of the last.
    pub long_lists: Range<usize>,
}

/// Reads the header from the start of a file of `size` bytes, which errors call `path`.
#[cfg(all(feature = "hub", feature = "import"))]
pub(crate) fn extent(path: &Path, file: impl Read, size: u64) -> Result<Extent, GgufError> {
    let mut reader = Reader::new(path, file, size)?;
    Header::parse(&mut reader)?;
    let lists = reader.long_lists.unwrap_or_default();
    Ok(Extent {
        length: reader.position as usize,
        long_lists: lists.start as usize..lists.end as usize,
    })
}

impl Header {
    pub fn read(path: &Path) -> Result<Self, GgufError> {
        Self::parse(&mut Reader::open(path)?)
    }

    fn parse(reader: &mut Reader<'_, impl Read>) -> Result<Self, GgufError> {
        let path = reader.path;
        let version = reader.u32()?;
        if !(2..=3).contains(&version) {
            return Err(GgufError::UnsupportedVersion {
                path: path.into(),
                version,
            });
        }
        let tensor_count = reader.count("the number of tensors", MAX_ENTRIES)?;
        let key_count = reader.count("the number of metadata keys", MAX_ENTRIES)?;
        let metadata = reader.metadata(key_count)?;
        let alignment = alignment(&metadata).map_err(|reason| reader.malformed(reason))?;
        #[cfg(feature = "import")]
        let table_start = reader.position;
        let tensors = reader.tensors(tensor_count, alignment)?;
        Ok(Self {
            path: path.into(),
            metadata: Arc::new(metadata),
            tensors,
            #[cfg(feature = "import")]
            table: table_start..reader.position,
        })
    }

    pub fn check_tensor_types(&self) -> Result<(), GgufError> {
        let checked = self.tensors.iter().try_for_each(Tensor::check_type);
        checked.map_err(|reason| GgufError::malformed(&self.path, reason))
    }
}

fn alignment(metadata: &Metadata) -> Result<u64, String> {
    const KEY: &str = "general.alignment";
    metadata.expect(KEY, Kind::U32)?;
    match metadata
        .integer(KEY)
        .map_or(ALIGNMENT, |value| value as u64)
    {
        value if value >= ALIGNMENT && value.is_power_of_two() => Ok(value),
        value => Err(format!(
            "{KEY} is {value}, and must be a power of two of at least {ALIGNMENT}"
        )),
    }
}

/// Checks each stated length against the file's size before it allocates for it.
struct Reader<'a, R> {
    path: &'a Path,
    file: BufReader<R>,
    size: u64,
    position: u64,
    long_lists: Option<Range<u64>>,
}

impl<'a> Reader<'a, File> {
    fn open(path: &'a Path) -> Result<Self, GgufError> {
        let io = |cause| GgufError::io(path, cause);
        // Opening a pipe would wait for a writer.
        let attributes = fs::metadata(path).map_err(io)?;
        if !attributes.is_file() {
            let found = if attributes.is_dir() {
                "it is a folder"
            } else {
                "it is a pipe or a device"
            };
            return Err(GgufError::NotGguf {
                path: path.into(),
                found,
                fix: "give the path of a .gguf file",
            });
        }
        Self::new(path, File::open(path).map_err(io)?, attributes.len())
    }
}

impl<'a, R: Read> Reader<'a, R> {
    /// Consumes the magic number.
    fn new(path: &'a Path, file: R, size: u64) -> Result<Self, GgufError> {
        let io = |cause| GgufError::io(path, cause);
        let mut file = BufReader::with_capacity(1 << 16, file);
        match file.fill_buf().map_err(io)? {
            [] => return Err(GgufError::Empty { path: path.into() }),
            start
                if start
                    .iter()
                    .zip(b"GGUF")
                    .all(|(found, magic)| found == magic) => {}
            start => return Err(GgufError::not_gguf(path, start)),
        }
        let mut reader = Self {
            path,
            file,
            size,
            position: 0,
            long_lists: None,
        };
        reader.u32()?;
        Ok(reader)
    }

    fn malformed(&self, reason: impl Into<String>) -> GgufError {
        GgufError::malformed(self.path, reason)
    }

    fn require_size(&self, needed: u64) -> Result<(), GgufError> {
        if needed > self.size {
            return Err(GgufError::Truncated {
                path: self.path.into(),
                size: self.size,
                needed,
            });
        }
        Ok(())
    }

    fn claim(&mut self, bytes: u64) -> Result<(), GgufError> {
        self.position = self.position.saturating_add(bytes);
        if self.position > MAX_HEADER_BYTES {
            let limit = MAX_HEADER_BYTES >> 20;
            return Err(self.malformed(format!(
                "its header claims more than the limit of {limit} MiB"
            )));
        }
        self.require_size(self.position)
    }

    fn append(&mut self, bytes: u64, to: &mut Vec<u8>) -> Result<(), GgufError> {
        self.claim(bytes)?;
        let start = to.len();
        to.resize(start + bytes as usize, 0);
        self.file
            .read_exact(&mut to[start..])
            .map_err(|cause| GgufError::io(self.path, cause))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], GgufError> {
        self.claim(N as u64)?;
        let mut bytes = [0; N];
        self.file
            .read_exact(&mut bytes)
            .map_err(|cause| GgufError::io(self.path, cause))?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32, GgufError> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, GgufError> {
        self.array().map(u64::from_le_bytes)
    }

    fn count(&mut self, what: &str, limit: u64) -> Result<u64, GgufError> {
        match self.u64()? {
            count if count <= limit => Ok(count),
            count => Err(self.malformed(format!("{what} is {count}, past the limit of {limit}"))),
        }
    }

    /// llama.cpp compares names as C strings, so one with a NUL would stand in for another.
    fn name(&mut self, limit: u64) -> Result<String, GgufError> {
        let len = self.count("the length of a name", limit)?;
        let mut bytes = Vec::new();
        self.append(len, &mut bytes)?;
        let name = String::from_utf8_lossy(&bytes).into_owned();
        if name.is_empty() || name.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(self.malformed(format!("{name:?} is no valid name for a key or a tensor")));
        }
        Ok(name)
    }

    fn metadata(&mut self, count: u64) -> Result<Metadata, GgufError> {
        let mut metadata = Metadata::default();
        for _ in 0..count {
            let key = self.name(MAX_KEY_BYTES)?;
            if metadata.0.contains_key(&key) {
                return Err(self.malformed(format!("the key {key:?} occurs twice")));
            }
            let (start, entry) = (self.position, self.entry(&key)?);
            if entry.len.is_some_and(|len| len > LONG_LIST) {
                self.long_lists.get_or_insert(start..start).end = self.position;
            }
            metadata.0.insert(key, entry);
        }
        Ok(metadata)
    }

    fn entry(&mut self, key: &str) -> Result<Entry, GgufError> {
        let (id, len) = match self.u32()? {
            Kind::LIST => (
                self.u32()?,
                Some(self.count("the length of a list", MAX_HEADER_BYTES)?),
            ),
            id => (id, None),
        };
        let kind = Kind::from_id(id)
            .ok_or_else(|| self.malformed(format!("the key {key:?} has the unknown type {id}")))?;
        let mut bytes = Vec::new();
        if let Some(size) = kind.size() {
            self.append(len.unwrap_or(1) * size as u64, &mut bytes)?;
        } else {
            for _ in 0..len.unwrap_or(1) {
                let size = self.array()?;
                bytes.extend_from_slice(&size);
                self.append(u64::from_le_bytes(size), &mut bytes)?;
            }
        }
        Ok(Entry {
            kind,
            len: len.map(|len| len as usize),
            bytes: bytes.into(),
        })
    }

    /// Reads the tensor table, and checks that the tensors follow one another inside the file.
    fn tensors(&mut self, count: u64, alignment: u64) -> Result<Vec<Tensor>, GgufError> {
        let pad = |offset: u64| {
            offset
                .checked_next_multiple_of(alignment)
                .unwrap_or(u64::MAX)
        };
        let mut tensors = Vec::new();
        let mut names = HashSet::new();
        let mut end = 0;
        for _ in 0..count {
            let tensor = self.tensor()?;
            let (name, offset, expected) = (&tensor.name, self.u64()?, pad(end));
            if offset != expected {
                return Err(self.malformed(format!(
                    "tensor {name:?} is at offset {offset} and not {expected}"
                )));
            }
            if !names.insert(name.clone()) {
                return Err(self.malformed(format!("tensor {name:?} occurs twice")));
            }
            end = offset.saturating_add(tensor.bytes);
            tensors.push(tensor);
        }
        if count > 0 {
            self.require_size(pad(self.position).saturating_add(end))?;
        }
        Ok(tensors)
    }

    fn tensor(&mut self) -> Result<Tensor, GgufError> {
        let name = self.name(MAX_TENSOR_NAME_BYTES)?;
        let rank = self.u32()?;
        let mut shape = [1; 4];
        let Some(stated) = shape.get_mut(..rank as usize) else {
            return Err(self.malformed(format!("tensor {name:?} has {rank} dimensions")));
        };
        for extent in stated {
            *extent = self.u64()?;
        }
        let id = self.u32()?;
        let Some(kind) = TensorType::from_id(id) else {
            return Err(GgufError::UnknownTensorType {
                path: self.path.into(),
                tensor: name,
                id,
            });
        };
        Tensor::new(name, shape, kind).map_err(|reason| self.malformed(reason))
    }
}
