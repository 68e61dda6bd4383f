//! A folder of our libraries: a run-time folder's `bin`, a bundle's, or one that the user names.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::os::{SHIM, stem_of};
use super::{Error, Os, files};
use crate::manifest::{self, Manifest};

pub(crate) fn holds_libraries(dir: &Path, os: Os) -> bool {
    dir.join(os.file_name(SHIM)).is_file()
}

/// The folder that a value of `LLAMA_HIP_LIB_DIR` means, which may be a bundle or its `bin`.
pub(crate) fn named(value: &OsStr, os: Os) -> Result<PathBuf, Error> {
    // cmd.exe keeps the quotes and the trailing space of `set NAME="C:\a b" `.
    let dir = Path::new(
        value
            .to_str()
            .map_or(value, |text| text.trim().trim_matches('"').as_ref()),
    );
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.into());
    [dir.clone(), dir.join("bin")]
        .into_iter()
        .find(|candidate| holds_libraries(candidate, os))
        .ok_or_else(|| Error::NotALibraryFolder {
            dir,
            name: os.file_name(SHIM),
        })
}

pub(crate) fn read_manifest(dir: &Path) -> Result<Option<Manifest>, Error> {
    let path = dir.join(manifest::FILE_NAME);
    match std::fs::read(&path) {
        Ok(json) => Manifest::parse(&json)
            .map(Some)
            .map_err(|cause| Error::Damaged { path, cause }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::Read { path, cause }),
    }
}

pub(crate) fn write_manifest(dir: &Path, manifest: &Manifest) -> Result<(), Error> {
    let path = dir.join(manifest::FILE_NAME);
    let json =
        serde_json::to_vec_pretty(manifest).map_err(|error| Error::write(&path)(error.into()))?;
    files::write(&path, &json)
}

/// ggml's back-end modules, by names such as `cpu-haswell` and `hip`.
pub(crate) fn modules(dir: &Path, os: Os) -> Vec<(String, PathBuf)> {
    let module = |path: PathBuf| {
        let stem = stem_of(&path)?;
        let name = stem.strip_prefix("ggml-").filter(|name| *name != "base")?;
        super::file_name(&path)
            .eq_ignore_ascii_case(&os.file_name(&stem))
            .then(|| (name.to_owned(), path))
    };
    files::list(dir).into_iter().filter_map(module).collect()
}

pub(crate) fn is_cpu(module: &str) -> bool {
    module == "cpu" || module.starts_with("cpu-")
}
