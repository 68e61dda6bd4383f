//! All access to a [`Host`]. What cannot be read is skipped, and the reason is kept.

mod paths;
mod program;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use paths::file_name;

use crate::{Host, Os};

/// No file that discovery parses comes near this size.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A file or program that discovery had to pass over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skipped {
    path: PathBuf,
    reason: String,
}

impl Skipped {
    /// The file, folder or program.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Why it was passed over.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

pub(crate) struct Probe<'a> {
    pub host: &'a Host,
    skipped: RefCell<Vec<Skipped>>,
    /// Many patterns look into the same few large folders.
    listings: RefCell<HashMap<PathBuf, Rc<[String]>>>,
    /// Inside a root, following a path takes a system call for each of its parts.
    resolved: RefCell<HashMap<OsString, PathBuf>>,
}

impl<'a> Probe<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self {
            host,
            skipped: RefCell::default(),
            listings: RefCell::default(),
            resolved: RefCell::default(),
        }
    }

    pub fn is_windows(&self) -> bool {
        self.host.os == Os::Windows
    }

    pub fn skip(&self, path: &Path, reason: impl ToString) {
        let mut skipped = self.skipped.borrow_mut();
        let reason = reason.to_string();
        // One unreadable folder fails every look below it.
        if !skipped
            .iter()
            .any(|known| path.starts_with(&known.path) && known.reason == reason)
        {
            skipped.push(Skipped {
                path: path.to_owned(),
                reason,
            });
        }
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        self.skipped.borrow().clone()
    }

    /// Absence is normal, so only other failures are recorded.
    fn tolerate<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        result
            .inspect_err(|error| {
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                    self.skip(path, error);
                }
            })
            .ok()
    }

    pub fn metadata(&self, path: &Path) -> Option<fs::Metadata> {
        self.tolerate(path, self.openable(path).and_then(fs::metadata))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.metadata(path).is_some()
    }

    /// The path with every link followed, if it exists.
    pub fn canonical(&self, path: &Path) -> Option<PathBuf> {
        self.tolerate(path, self.resolve(path))
    }

    /// The names in a folder, in no order.
    pub fn names(&self, dir: &Path) -> Rc<[String]> {
        if let Some(names) = self.listings.borrow().get(dir) {
            return Rc::clone(names);
        }
        let entries = self.tolerate(dir, self.openable(dir).and_then(fs::read_dir));
        let names: Rc<[String]> = entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        self.listings
            .borrow_mut()
            .insert(dir.to_owned(), Rc::clone(&names));
        names
    }

    /// The paths under `base` that match `pattern`, highest version first.
    ///
    /// Each part of the pattern may hold one `*`, and then ignores letter case.
    pub fn find(&self, base: &Path, pattern: &str) -> Vec<PathBuf> {
        let mut found = vec![base.to_owned()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            found = found
                .iter()
                .flat_map(|dir| self.children(dir, part))
                .collect();
        }
        found
    }

    fn children(&self, dir: &Path, part: &str) -> Vec<PathBuf> {
        let names = match part.split_once('*') {
            None => vec![self.spelling(dir, part)],
            Some((start, end)) => {
                let listing = self.names(dir);
                let mut names: Vec<String> = listing
                    .iter()
                    .filter(|name| has_ends(name, start, end))
                    .cloned()
                    .collect();
                names.sort_by_cached_key(|name| (Reverse(numbers_in(name)), name.clone()));
                names
            }
        };
        names
            .into_iter()
            .map(|name| dir.join(name))
            .filter(|path| self.exists(path))
            .collect()
    }

    /// The first match of the first pattern that has one.
    pub fn first(&self, base: &Path, patterns: &[&str]) -> Option<PathBuf> {
        patterns
            .iter()
            .find_map(|pattern| self.find(base, pattern).into_iter().next())
    }

    pub fn has(&self, base: &Path, pattern: &str) -> bool {
        self.first(base, &[pattern]).is_some()
    }

    /// At most `limit` bytes from the start of a file.
    pub fn head(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        // Opening a pipe would wait for ever.
        if !self.metadata(path)?.is_file() {
            self.skip(path, "not a regular file");
            return None;
        }
        let mut bytes = Vec::new();
        let file = self.openable(path).and_then(File::open);
        self.tolerate(
            path,
            file.and_then(|file| file.take(limit).read_to_end(&mut bytes)),
        )?;
        Some(bytes)
    }

    /// A file's text, without a byte order mark.
    pub fn read(&self, path: &Path) -> Option<String> {
        let bytes = self.head(path, MAX_TEXT_BYTES + 1)?;
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            self.skip(path, "larger than 1 MiB");
            return None;
        }
        Some(
            String::from_utf8_lossy(&bytes)
                .trim_start_matches('\u{feff}')
                .to_owned(),
        )
    }

    /// Parses a file that a build depends on, and records it as garbled if `parse` finds nothing.
    pub fn parse<T>(
        &self,
        path: &Path,
        what: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.read(path)?;
        self.host.consulted().files.insert(path.to_owned());
        let value = parse(&text);
        if value.is_none() {
            self.skip(path, format!("holds no {what}"));
        }
        value
    }

    /// Opens a device as the runtime does. Group names prove nothing, least of all in a container.
    pub fn try_device(&self, path: &Path) -> io::Result<()> {
        File::options()
            .read(true)
            .write(true)
            .open(self.openable(path)?)
            .map(drop)
    }
}

fn has_ends(name: &str, start: &str, end: &str) -> bool {
    let name = name.as_bytes();
    name.len() >= start.len() + end.len()
        && name[..start.len()].eq_ignore_ascii_case(start.as_bytes())
        && name[name.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
}

fn numbers_in(name: &str) -> Vec<u64> {
    name.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// The word after `key` in `KEY=value`, `key value`, `#define KEY value`, `set(KEY "value")` or
/// `"key": "value"`.
pub(crate) fn value_of<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines().find_map(|line| {
        let separates = |c: char| c.is_whitespace() || "=:,\"'(){}".contains(c);
        let mut words = line.split(separates).filter(|word| !word.is_empty());
        words.find(|word| *word == key)?;
        words.next()
    })
}
