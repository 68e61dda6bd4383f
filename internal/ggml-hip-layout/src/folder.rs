//! A folder of our libraries: a run-time folder's `bin`, a bundle's, or one that the user names.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::error::{cannot_read, cannot_write, damaged};
use crate::manifest::{self, Manifest};
use crate::os::{CORE, Os, SHIM};
use crate::part::{BIN, Part, Role};
use crate::{files, variable};

pub fn holds_libraries(dir: &Path, os: Os) -> bool {
    dir.join(os.file_name(SHIM)).is_file()
}

/// `dir` or its `bin`, whichever holds the libraries.
pub fn within(dir: &Path, os: Os) -> Option<PathBuf> {
    [dir.to_owned(), dir.join(BIN)]
        .into_iter()
        .find(|candidate| holds_libraries(candidate, os))
}

/// A path that a program names. A relative one starts at the executable's folder.
pub fn from_program(path: &Path) -> Result<PathBuf, Diagnostic> {
    if path.is_absolute() {
        return Ok(path.to_owned());
    }
    let full = std::env::current_exe()
        .and_then(|program| std::path::absolute(program.with_file_name("").join(path)));
    full.map_err(|error| {
        let cause = format!("cannot find this program's file: {error}");
        Diagnostic::new(cause, "name the folder by its full path").with_source(error)
    })
}

/// The folder that a value of `LLAMA_HIP_LIB_DIR` means, which may be a bundle or its `bin`.
pub fn named(value: &OsStr, os: Os) -> Result<PathBuf, Diagnostic> {
    let dir = variable::folder(value, None).unwrap_or_default();
    let dir = std::path::absolute(&dir).unwrap_or(dir);
    within(&dir, os).ok_or_else(|| {
        Diagnostic::new(
            format!(
                "LLAMA_HIP_LIB_DIR is {}, which does not hold {}",
                dir.display(),
                os.file_name(SHIM)
            ),
            "unset it, or set it to the folder of a bundle or of another build's libraries",
        )
    })
}

pub fn read_manifest(dir: &Path) -> Result<Option<Manifest>, Diagnostic> {
    let path = dir.join(manifest::FILE_NAME);
    match std::fs::read(&path) {
        Ok(json) => Manifest::parse(&json)
            .map(Some)
            .map_err(|cause| damaged(&path, cause)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cannot_read(&path)(cause)),
    }
}

pub fn write_manifest(dir: &Path, manifest: &Manifest) -> Result<(), Diagnostic> {
    let path = dir.join(manifest::FILE_NAME);
    let json =
        serde_json::to_vec_pretty(manifest).map_err(|error| cannot_write(&path)(error.into()))?;
    files::write(&path, &json)
}

/// What `dir` holds, by path: the parts that its manifest lists, and the modules put there since.
///
/// A part that has gone stays listed, to be reported. Only a CPU back end may be removed.
pub fn parts(dir: &Path, os: Os, manifest: Option<&Manifest>) -> Vec<Part> {
    let mut parts = manifest.map_or(Vec::new(), |manifest| manifest.parts.clone());
    let mut names: Vec<_> = files::list(dir)
        .iter()
        .map(|path| files::file_name(path))
        .collect();
    if manifest.is_none() {
        names.extend(CORE.map(|stem| os.file_name(stem)));
    }
    parts.retain(|part| part.role != Role::Cpu || dir.join(&part.path).exists());
    for path in names {
        let is_listed = parts
            .iter()
            .any(|part| part.path.eq_ignore_ascii_case(&path));
        let role =
            Role::of_library(&path, os).filter(|role| !is_listed && *role != Role::Dependency);
        parts.extend(role.map(|role| Part { path, role }));
    }
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    parts
}
