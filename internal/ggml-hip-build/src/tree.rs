//! A set of files under one folder, known by their content.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::hex;
use sha2::{Digest, Sha256};

use crate::error::{IoContext, Result};

#[derive(Debug)]
pub struct Tree {
    root: PathBuf,
    /// Relative paths, with forward slashes, and the SHA-256 of each file.
    files: BTreeMap<String, String>,
}

impl Tree {
    /// Reads the named files and folders under `root`, leaving out absent and hidden ones.
    pub fn read(root: &Path, names: &[impl AsRef<str>]) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut pending: Vec<String> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        while let Some(name) = pending.pop() {
            let path = root.join(&name);
            if path.is_dir() {
                pending.extend(list(&path)?.iter().map(|child| format!("{name}/{child}")));
            } else if path.is_file() {
                files.insert(name, sha256(fs::read(&path).cannot("read", &path)?));
            }
        }
        Ok(Self {
            root: root.to_owned(),
            files,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The files and their hashes, as `sha256sum` prints them.
    pub fn listing(&self) -> String {
        self.files
            .iter()
            .map(|(name, hash)| format!("{hash}  {name}\n"))
            .collect()
    }

    pub fn digest(&self) -> String {
        sha256(self.listing())
    }

    /// Makes `copy` hold these files and no other. Equal ones keep their time, so Ninja skips them.
    pub fn mirror(&self, copy: &Self) -> Result<()> {
        for name in copy
            .files
            .keys()
            .filter(|name| !self.files.contains_key(*name))
        {
            let path = copy.root.join(name);
            fs::remove_file(&path).cannot("remove", &path)?;
        }
        for (name, hash) in &self.files {
            if copy.files.get(name) != Some(hash) {
                let from = self.root.join(name);
                // Not `fs::copy`, which would carry over a read-only source's permissions.
                write(
                    &copy.root.join(name),
                    fs::read(&from).cannot("read", &from)?,
                )?;
            }
        }
        Ok(())
    }
}

/// The sorted names in a folder, leaving out hidden ones.
pub fn list(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).cannot("list", folder)? {
        names.push(
            entry
                .cannot("list", folder)?
                .file_name()
                .to_string_lossy()
                .into_owned(),
        );
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

/// Writes a file, making its folder first.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).cannot("create", folder)?;
    }
    fs::write(path, content).cannot("write", path)
}

/// Removes a folder or a file, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).cannot("remove", path),
        Ok(_) => fs::remove_file(path).cannot("remove", path),
        Err(_) => Ok(()),
    }
}

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(content))
}
