//! A GGUF writer that shares no code with the product's, and writes invalid files on request.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Tensor;

/// A metadata value, made with `into()` from a number, flag, text or vector of the stored type.
#[derive(Clone, Debug)]
pub struct Value {
    type_id: u32,
    bytes: Vec<u8>,
}

macro_rules! numbers {
    ($($number:ty = $type_id:literal),*) => {$(
        impl From<$number> for Value {
            fn from(value: $number) -> Self {
                Self { type_id: $type_id, bytes: value.to_le_bytes().into() }
            }
        }
    )*};
}
numbers!(
    u8 = 0,
    i8 = 1,
    u16 = 2,
    i16 = 3,
    u32 = 4,
    i32 = 5,
    f32 = 6,
    u64 = 10,
    i64 = 11,
    f64 = 12
);

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self {
            type_id: 7,
            bytes: vec![value.into()],
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self {
            type_id: 8,
            bytes: [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat(),
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Value> + Default> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        let mut bytes = T::default().into().type_id.to_le_bytes().to_vec();
        bytes.extend((items.len() as u64).to_le_bytes());
        items
            .into_iter()
            .for_each(|item| bytes.extend_from_slice(&item.into().bytes));
        Self { type_id: 9, bytes }
    }
}

/// The contents of one file.
#[derive(Clone, Debug, Default)]
pub struct Gguf {
    /// Keys and values.
    pub metadata: BTreeMap<String, Value>,
    /// Tensors, in the file's order.
    pub tensors: Vec<Tensor>,
    pub(crate) seed: u64,
}

impl Gguf {
    /// Adds or replaces a metadata value.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.metadata.insert(key.to_owned(), value.into());
    }

    /// The tensor of this name.
    pub fn tensor(&mut self, name: &str) -> &mut Tensor {
        self.tensors
            .iter_mut()
            .find(|tensor| tensor.name == name)
            .expect("a tensor of that name")
    }

    /// The whole file.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("writing to memory");
        bytes
    }

    /// Writes the file.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
        self.write_to(&mut out)?;
        out.flush()
    }

    /// Writes the header, and leaves a hole where the weights would be.
    pub fn write_sparse(&self, path: &Path) -> io::Result<()> {
        let (mut file, header) = (File::create(path)?, self.header().concat());
        file.write_all(&header)?;
        let sizes = self.tensors.iter().map(Tensor::bytes).chain([header.len()]);
        file.set_len(
            sizes
                .map(|size| size.next_multiple_of(self.alignment()) as u64)
                .sum(),
        )
    }

    /// Writes `STEM-00001-of-0000N.gguf` and the rest into `folder`, and returns their paths.
    pub fn write_split(&self, folder: &Path, stem: &str, parts: u16) -> io::Result<Vec<PathBuf>> {
        let shares = self
            .tensors
            .chunks(self.tensors.len().div_ceil(parts.into()));
        let write_part = |(index, tensors): (u16, &[Tensor])| {
            let metadata = if index == 0 {
                self.metadata.clone()
            } else {
                BTreeMap::new()
            };
            let mut part = Self {
                metadata,
                tensors: tensors.to_vec(),
                seed: self.seed,
            };
            part.set("split.no", index);
            part.set("split.count", parts);
            part.set("split.tensors.count", self.tensors.len() as i32);
            let path = folder.join(format!("{stem}-{:05}-of-{parts:05}.gguf", index + 1));
            part.write(&path).map(|()| path)
        };
        (0..).zip(shares).map(write_part).collect()
    }

    /// Where each field of the header lies: its counts, names, types, values, extents and offsets.
    pub fn fields(&self) -> Vec<Range<usize>> {
        let place = |end: &mut usize, field: &Vec<u8>| {
            *end += field.len();
            Some(*end - field.len()..*end)
        };
        self.header().iter().scan(0, place).collect()
    }

    fn alignment(&self) -> usize {
        let stated = self
            .metadata
            .get("general.alignment")
            .and_then(|value| value.bytes.first_chunk());
        stated.map_or(32, |bytes| u32::from_le_bytes(*bytes).max(1) as usize)
    }

    fn header(&self) -> Vec<Vec<u8>> {
        let wide = |number: usize| (number as u64).to_le_bytes().to_vec();
        let narrow = |number: u32| number.to_le_bytes().to_vec();
        let mut fields = vec![
            b"GGUF".to_vec(),
            narrow(3),
            wide(self.tensors.len()),
            wide(self.metadata.len()),
        ];
        for (key, value) in &self.metadata {
            fields.extend([
                wide(key.len()),
                key.clone().into(),
                narrow(value.type_id),
                value.bytes.clone(),
            ]);
        }
        let mut offset = 0;
        for tensor @ Tensor {
            name, shape, kind, ..
        } in &self.tensors
        {
            fields.extend([
                wide(name.len()),
                name.clone().into(),
                narrow(shape.len() as u32),
            ]);
            fields.extend(shape.iter().copied().map(wide));
            fields.extend([narrow(*kind as u32), wide(offset)]);
            offset += tensor.bytes().next_multiple_of(self.alignment());
        }
        fields
    }

    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let padding = |len: usize| vec![0; len.next_multiple_of(self.alignment()) - len];
        let header = self.header().concat();
        out.write_all(&header)?;
        out.write_all(&padding(header.len()))?;
        for tensor in &self.tensors {
            tensor.write(self.seed, out)?;
            out.write_all(&padding(tensor.bytes()))?;
        }
        Ok(())
    }
}
