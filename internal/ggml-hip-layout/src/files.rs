//! Puts files in place, so that no reader sees half of one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::Diagnostic;
use crate::error::{cannot_read, cannot_write};

/// A file, and its place in the folder that is being filled.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub to: PathBuf,
    pub from: PathBuf,
}

pub fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// A relative path with `/` between its parts, on any system.
pub fn slashed(path: &Path) -> String {
    path.iter()
        .map(|part| part.to_string_lossy())
        .collect::<Vec<_>>()
        .join("/")
}

/// A checksum as text.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The entries of a folder in order, or none if it cannot be read.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Every file in and below `from`, each at the same place below `to`.
pub fn tree(from: &Path, to: &Path) -> Vec<Entry> {
    let mut entries = Vec::new();
    for from in list(from) {
        let to = to.join(from.file_name().unwrap_or_default());
        if from.is_dir() {
            entries.extend(tree(&from, &to));
        } else {
            entries.push(Entry { to, from });
        }
    }
    entries
}

/// Makes `to` a real file equal to `from`: a hard link if possible, else a copy. One that is
/// already right is left alone, as a running program may have it locked.
pub fn link(from: &Path, to: &Path) -> Result<(), Diagnostic> {
    let source = fs::metadata(from).map_err(cannot_read(from))?;
    let stamp = |file: &fs::Metadata| (file.is_file(), file.len(), file.modified().ok());
    if fs::symlink_metadata(to).is_ok_and(|present| stamp(&present) == stamp(&source)) {
        return Ok(());
    }
    let from = from.canonicalize().map_err(cannot_read(from))?;
    replace(to, |part| {
        fs::hard_link(&from, part).or_else(|_| copy(&from, part))
    })
}

/// Copies a file with its permissions and its date.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, File::create(to)?);
    let metadata = source.metadata()?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(metadata.modified()?)?;
    copy.set_permissions(metadata.permissions())
}

/// Gives a file an old date, since Cargo reruns a build script that watches a new file.
pub fn backdate(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))
}

/// Writes a file, with an old date.
pub fn write(to: &Path, contents: &[u8]) -> Result<(), Diagnostic> {
    if fs::read(to).is_ok_and(|present| present == contents) {
        return Ok(());
    }
    replace(to, |part| {
        fs::write(part, contents).and_then(|()| backdate(part))
    })
}

/// Renames a new file or folder, which on Windows a virus scanner may be holding for a moment.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // Access denied, a sharing violation, and a lock violation.
    let is_held =
        |error: &io::Error| cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33));
    for doubling in 0..9 {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) => {
                std::thread::sleep(Duration::from_millis(10 << doubling))
            }
            result => return result,
        }
    }
    fs::rename(from, to)
}

/// Has `fill` make a file aside, and puts that in the place of `to`.
pub(crate) fn replace(
    to: &Path,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<(), Diagnostic> {
    let beside = |extension| to.with_file_name(format!(".{}.{extension}", file_name(to)));
    let (part, old) = (beside("part"), beside("old"));
    let remove_leftovers = || [&part, &old].map(|path| fs::remove_file(path).is_ok());

    remove_leftovers();
    let result = fs::create_dir_all(to.parent().unwrap_or(to))
        .and_then(|()| fill(&part))
        .and_then(|()| {
            // Windows will not replace a DLL that a program has loaded, but lets it be renamed.
            fs::rename(&part, to).or_else(|_| {
                let _ = fs::rename(to, &old);
                rename(&part, to)
            })
        });
    remove_leftovers();
    result.map_err(cannot_write(to))
}

#[cfg(windows)]
#[test]
fn a_rename_waits_for_a_scanner_to_let_go() {
    use std::os::windows::fs::OpenOptionsExt;
    let folder = tempfile::tempdir().unwrap();
    let (from, to) = (folder.path().join("new"), folder.path().join("done"));
    fs::write(&from, "").unwrap();
    let scanner = fs::File::options().read(true).share_mode(0).open(&from);
    assert!(fs::rename(&from, &to).is_err());
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        drop(scanner);
    });
    rename(&from, &to).unwrap();
    assert!(to.is_file());
}
