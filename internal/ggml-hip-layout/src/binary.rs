//! Reads what an ELF or PE file needs. Only headers are read, as one library can be a gigabyte.

use std::fs::File;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::read::pe::ImageNtHeaders;
use object::{Endianness, FileKind, LittleEndian as LE, ReadCache, ReadRef, elf, pe};

use crate::Diagnostic;
use crate::error::{cannot_read, damaged};
use crate::os::Os;

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

// Loading such a file would end the process with a bus error.
const TRUNCATED: &str = "it is cut short";

#[derive(Debug)]
pub struct Binary {
    pub os: Os,
    /// The header's code for the processor architecture.
    pub machine: u16,
    pub soname: Option<String>,
    pub imports: Vec<String>,
    /// Imports that Windows resolves at their first use.
    pub delayed_imports: Vec<String>,
    /// The absolute entries of its rpath.
    pub search_dirs: Vec<PathBuf>,
    /// The symbol versions that it needs, such as `GLIBC_2.34`.
    pub symbol_versions: Vec<String>,
    /// The symbol versions that it offers.
    pub defined_versions: Vec<String>,
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let file = File::open(path).map_err(cannot_read(path))?;
        let size = file.metadata().map_err(cannot_read(path))?.len();
        let data = &ReadCache::new(file);
        match FileKind::parse(data) {
            Ok(FileKind::Elf64) => Self::elf(data, size, path.parent().unwrap_or(path)),
            Ok(FileKind::Pe64) => Self::pe(data, size),
            _ => Err("it is no 64-bit Linux or Windows binary".into()),
        }
        .map_err(|cause| damaged(path, cause))
    }

    fn new(os: Os, machine: u16) -> Self {
        Self {
            os,
            machine,
            soname: None,
            imports: Vec::new(),
            delayed_imports: Vec::new(),
            search_dirs: Vec::new(),
            symbol_versions: Vec::new(),
            defined_versions: Vec::new(),
        }
    }

    fn elf(data: &ReadCache<File>, size: u64, origin: &Path) -> Parsed<Self> {
        let header = elf::FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, data)?;
        let ends = segments.iter().map(|segment| segment.file_range(endian));
        if header.e_shoff(endian) > size
            || ends
                .into_iter()
                .any(|(start, length)| start.saturating_add(length) > size)
        {
            return Err(TRUNCATED.into());
        }

        let mut binary = Self::new(Os::Linux, header.e_machine(endian).0);
        let sections = header.sections(endian, data)?;
        let table = sections.dynamic_table(endian, data)?;
        for entry in table.iter() {
            let value = || table.string(entry).map(text);
            match entry.tag {
                elf::DT_NEEDED => binary.imports.push(value()?),
                elf::DT_SONAME => binary.soname = Some(value()?),
                elf::DT_RPATH | elf::DT_RUNPATH => {
                    binary.search_dirs.extend(
                        value()?
                            .split(':')
                            .filter_map(|dir| expand_rpath(dir, origin)),
                    );
                }
                _ => {}
            }
        }
        if let Some((mut libraries, strings)) = sections.gnu_verneed(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            while let Some((_, mut versions)) = libraries.next()? {
                while let Some(version) = versions.next()? {
                    binary
                        .symbol_versions
                        .push(text(version.name(endian, strings)?));
                }
            }
        }
        if let Some((mut versions, strings)) = sections.gnu_verdef(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            while let Some((_, mut names)) = versions.next()? {
                if let Some(name) = names.next()? {
                    let name = text(name.name(endian, strings)?);
                    binary.defined_versions.push(name);
                }
            }
        }
        Ok(binary)
    }

    fn pe(data: &ReadCache<File>, size: u64) -> Parsed<Self> {
        let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
        let (headers, directories) = pe::ImageNtHeaders64::parse(data, &mut offset)?;
        let sections = headers.sections(data, offset)?;
        if sections.max_section_file_offset() > size {
            return Err(TRUNCATED.into());
        }

        // `object`'s own import table reads the whole of the section that holds it.
        let locate = |address| {
            let (start, length) = sections
                .pe_file_range_at(address)
                .ok_or("an import lies outside the file")?;
            Parsed::Ok(u64::from(start)..u64::from(start) + u64::from(length))
        };
        // A table is a run of descriptors, each with the address of a name. One with none ends it.
        let names = |directory, descriptor_size, name_offset| {
            let mut names = Vec::new();
            let Some(directory) = directories.get(directory) else {
                return Parsed::Ok(names);
            };
            for descriptor in locate(directory.virtual_address.get(LE))?.step_by(descriptor_size) {
                let name: &object::U32<LE> = data
                    .read_at(descriptor + name_offset)
                    .map_err(|()| TRUNCATED)?;
                if name.get(LE) == 0 {
                    break;
                }
                let name = data.read_bytes_at_until(locate(name.get(LE))?, 0);
                names.push(text(name.map_err(|()| "an import's name has no end")?));
            }
            Ok(names)
        };
        Ok(Self {
            imports: names(
                pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
                size_of::<pe::ImageImportDescriptor>(),
                std::mem::offset_of!(pe::ImageImportDescriptor, name) as u64,
            )?,
            delayed_imports: names(
                pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT,
                size_of::<pe::ImageDelayloadDescriptor>(),
                std::mem::offset_of!(pe::ImageDelayloadDescriptor, dll_name_rva) as u64,
            )?,
            ..Self::new(Os::Windows, headers.file_header.machine.get(LE).0)
        })
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// An empty or relative entry would start at the working directory, so it gives `None`.
fn expand_rpath(entry: &str, origin: &Path) -> Option<PathBuf> {
    match entry
        .strip_prefix("$ORIGIN")
        .or_else(|| entry.strip_prefix("${ORIGIN}"))
    {
        Some(rest) => origin
            .join(rest.trim_start_matches('/'))
            .canonicalize()
            .ok(),
        None => entry.starts_with('/').then(|| entry.into()),
    }
}
