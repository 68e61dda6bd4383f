//! Walks import tables to find every library that a binary needs.
//!
//! A library is looked for in the given folders, then beside each of its importers and in their
//! rpaths, and last in the fallback folders.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::binary::Binary;
use crate::files::{file_name, list};
use crate::os::{Os, stem, stem_of};

/// Libraries that no import table shows: the start of the loader's name, and of the loaded one's.
const LOADED_BY_NAME: [(&str, &str); 3] = [
    ("amdhip64", "amd_comgr"),
    ("amdhip64", "rocm_kpack"),
    ("hsa-runtime64", "rocdxg"),
];

#[derive(Debug)]
pub struct Library {
    /// The name that importers know it by.
    pub name: String,
    pub path: PathBuf,
    pub binary: Binary,
    /// Its importer loads without it, and asks for it later if at all.
    pub on_demand: bool,
}

#[derive(Debug)]
pub struct Missing {
    pub name: String,
    pub needed_by: PathBuf,
    pub on_demand: bool,
}

impl Missing {
    pub fn error(&self) -> Diagnostic {
        let Self {
            name, needed_by, ..
        } = self;
        Diagnostic::new(
            format!("{} needs {name}, which was not found", needed_by.display()),
            format!(
                "install the package that holds {name}; ROCm's libraries must all come from one release"
            ),
        )
    }
}

#[derive(Debug, Default)]
pub struct Closure {
    /// Each comes after those that it needs.
    pub libraries: Vec<Library>,
    pub missing: Vec<Missing>,
    /// What the operating system is expected to provide.
    pub system: BTreeSet<String>,
}

#[derive(Debug)]
pub struct Walk<'a> {
    dirs: &'a [PathBuf],
    fallback_dirs: &'a [PathBuf],
    skip: fn(&str) -> bool,
    seen: HashSet<String>,
    importer_dirs: Vec<PathBuf>,
    closure: Closure,
}

impl<'a> Walk<'a> {
    pub fn new(dirs: &'a [PathBuf]) -> Self {
        Self {
            dirs,
            fallback_dirs: &[],
            skip: |_| false,
            seen: HashSet::new(),
            importer_dirs: Vec::new(),
            closure: Closure::default(),
        }
    }

    pub fn or_in(self, fallback_dirs: &'a [PathBuf]) -> Self {
        Self {
            fallback_dirs,
            ..self
        }
    }

    /// Leaves out the imports with these names, and whatever only they need.
    pub fn skipping(self, skip: fn(&str) -> bool) -> Self {
        Self { skip, ..self }
    }

    /// Returns `roots` and all that they need.
    pub fn from(mut self, roots: &[PathBuf]) -> Result<Closure, Diagnostic> {
        for root in roots {
            let name = file_name(root);
            if self.seen.insert(name.to_ascii_lowercase()) {
                self.visit(Library {
                    name,
                    binary: Binary::read(root)?,
                    path: root.clone(),
                    on_demand: false,
                })?;
            }
        }
        Ok(self.closure)
    }

    fn visit(&mut self, library: Library) -> Result<(), Diagnostic> {
        let depth = self.importer_dirs.len();
        self.importer_dirs
            .extend(library.path.parent().map(Path::to_owned));
        self.importer_dirs
            .extend_from_slice(&library.binary.search_dirs);

        for name in &library.binary.imports {
            self.import(name, &library, false)?;
        }
        for name in library
            .binary
            .delayed_imports
            .iter()
            .chain(&self.loaded_by_name(&library))
        {
            self.import(name, &library, true)?;
        }

        self.importer_dirs.truncate(depth);
        self.closure.libraries.push(library);
        Ok(())
    }

    fn import(&mut self, name: &str, importer: &Library, delayed: bool) -> Result<(), Diagnostic> {
        let (os, on_demand) = (importer.binary.os, delayed || importer.on_demand);
        if !self.seen.insert(name.to_ascii_lowercase()) {
            return Ok(());
        }
        if os.provides(name) {
            self.closure.system.insert(name.to_ascii_lowercase());
            return Ok(());
        }
        if (self.skip)(name) {
            return Ok(());
        }
        let candidates: Vec<_> = self
            .search_dirs()
            .filter_map(|dir| find_in(dir, name, os))
            .collect();
        for path in candidates {
            let binary = Binary::read(&path)?;
            if (binary.os, binary.machine) == (os, importer.binary.machine) {
                return self.visit(Library {
                    name: file_name(&path),
                    path,
                    binary,
                    on_demand,
                });
            }
        }
        if delayed {
            // It may never be asked for, so its absence is no error.
            return Ok(());
        }
        self.closure.missing.push(Missing {
            name: name.into(),
            needed_by: importer.path.clone(),
            on_demand,
        });
        Ok(())
    }

    fn search_dirs(&self) -> impl Iterator<Item = &PathBuf> {
        self.dirs
            .iter()
            .chain(self.importer_dirs.iter().rev())
            .chain(self.fallback_dirs)
    }

    fn loaded_by_name(&self, loader: &Library) -> Vec<String> {
        let loader_stem = stem(&loader.name).unwrap_or_default();
        LOADED_BY_NAME
            .iter()
            .filter(|(prefix, _)| loader_stem.starts_with(prefix))
            .flat_map(|(_, wanted)| {
                let siblings = loader.path.parent().into_iter().flat_map(list);
                siblings.filter(|path| stem_of(path).is_some_and(|stem| stem.starts_with(*wanted)))
            })
            // One Linux library has up to three file names, and is asked for by its soname.
            .filter_map(|path| {
                Some(
                    Binary::read(&path)
                        .ok()?
                        .soname
                        .unwrap_or_else(|| file_name(&path)),
                )
            })
            .collect()
    }
}

impl Closure {
    /// Fails on the first library that was not found and that Windows itself does not have.
    pub fn complete(mut self, system32: Option<&Path>) -> Result<Self, Diagnostic> {
        for missing in std::mem::take(&mut self.missing) {
            system32
                .and_then(|dir| find_in(dir, &missing.name, Os::Windows))
                .ok_or_else(|| missing.error())?;
            self.system.insert(missing.name.to_ascii_lowercase());
        }
        Ok(self)
    }
}

/// Windows' own folder of libraries, if this is Windows.
pub fn system32() -> Option<PathBuf> {
    let root = std::env::var_os("SystemRoot").filter(|_| cfg!(windows))?;
    Some(Path::new(&root).join("System32"))
}

fn find_in(dir: &Path, name: &str, os: Os) -> Option<PathBuf> {
    match os {
        Os::Linux => Some(dir.join(name)),
        Os::Windows => list(dir)
            .into_iter()
            .find(|path| file_name(path).eq_ignore_ascii_case(name)),
    }
    .filter(|path| path.is_file())
}
