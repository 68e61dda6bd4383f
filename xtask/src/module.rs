//! Reads what a HIP module holds: its imports, and the kernels in its bundles of device code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";

#[derive(Default)]
pub struct Module {
    pub bytes: u64,
    pub targets: BTreeSet<String>,
    /// Each kernel's name, and the length of its code.
    pub kernels: BTreeMap<String, u64>,
    pub imported_symbols: Vec<String>,
}

impl Module {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let bytes = fs::read(path)?;
            let file = object::File::parse(&bytes[..])?;
            let imported = file.dynamic_symbols().filter(ObjectSymbol::is_undefined);
            let mut module = Self {
                bytes: bytes.len() as u64,
                imported_symbols: imported
                    .flat_map(|symbol| symbol.name().map(str::to_owned))
                    .collect(),
                ..Self::default()
            };
            let section = file.section_by_name(".hip_fatbin");
            let mut rest = section.context("it has no device code")?.data()?;
            // Zeros fill the gaps between bundles.
            while let Some(start) = rest.iter().position(|&byte| byte != 0) {
                let length = module.add_bundle(&rest[start..])?;
                rest = slice(rest, start + length..)?;
            }
            Ok(module)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Adds the bundle at the start of `bytes`, and returns its length.
    fn add_bundle(&mut self, bytes: &[u8]) -> Result<usize> {
        if bytes.starts_with(COMPRESSED) {
            let (length, header) = match number(bytes, 4, 2)? {
                2 => (number(bytes, 8, 4)?, 24),
                3 => (number(bytes, 8, 8)?, 32),
                other => bail!("a compressed bundle has format {other}"),
            };
            let mut plain = Vec::new();
            ruzstd::decoding::StreamingDecoder::new(slice(bytes, header..length)?)?
                .read_to_end(&mut plain)?;
            self.add_bundle(&plain)?;
            return Ok(length);
        } else if !bytes.starts_with(PLAIN) {
            bail!("its device code is not in bundles");
        }

        let mut entry = PLAIN.len() + 8;
        let mut end = entry;
        for _ in 0..number(bytes, PLAIN.len(), 8)? {
            let [start, length, name_length] = [0, 8, 16].map(|at| number(bytes, entry + at, 8));
            let (start, length, name_start) = (start?, length?, entry + 24);
            entry = name_start + name_length?;
            end = end.max(entry).max(start + length);
            let name = str::from_utf8(slice(bytes, name_start..entry)?)?;
            if let Some((_, target)) = name.split_once("amdhsa--") {
                self.targets.insert(target.to_owned());
                self.add_kernels(slice(bytes, start..start + length)?)?;
            }
        }
        Ok(end)
    }

    fn add_kernels(&mut self, code_object: &[u8]) -> Result<()> {
        for symbol in object::File::parse(code_object)?.dynamic_symbols() {
            if symbol.kind() == SymbolKind::Text {
                self.kernels
                    .insert(symbol.name()?.to_owned(), symbol.size());
            }
        }
        Ok(())
    }
}

fn slice<R: std::slice::SliceIndex<[u8], Output = [u8]>>(bytes: &[u8], range: R) -> Result<&[u8]> {
    bytes.get(range).context("a bundle is cut short")
}

fn number(bytes: &[u8], at: usize, width: usize) -> Result<usize> {
    let digits = slice(bytes, at..at + width)?.iter().rev();
    Ok(digits.fold(0, |sum, &digit| sum << 8 | usize::from(digit)))
}
