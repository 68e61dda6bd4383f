//! The list of ready-built packages and their hashes. `cargo xtask dist` writes it into the published
//! ggml-hip-sys, and a checkout has none.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use ggml_hip_layout::c_runtime::Versions;
use serde::{Deserialize, Serialize};

use crate::error::{Diagnostic, IoContext, Result};
use crate::source::Source;
use crate::tree::{self, Tree};
use crate::{headers, native};

/// Its name in ggml-hip-sys. Only the release that wrote it reads it.
pub const FILE_NAME: &str = "prebuilt.json";

/// By Rust's target triple.
pub type Index = BTreeMap<String, Platform>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Platform {
    /// What [`sources`] gave for the build.
    pub sources: String,
    /// The oldest C and C++ runtime that will do.
    pub needs: Versions,
    pub compilers: Vec<String>,
    /// By the name of the [part](crate::part::Part).
    pub packages: BTreeMap<String, Package>,
}

/// A crate that holds packs, and no code.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// The SHA-256 of each pack. One has the part's name, and each other that of the library in it.
    pub packs: BTreeMap<String, String>,
}

impl Package {
    /// It has the version, as the name of a vendored crate's folder may not.
    pub fn file_name(&self, pack: &str) -> String {
        format!("{pack}-{}.pack", self.version)
    }
}

pub fn read(crate_dir: &Path) -> Result<Option<Index>> {
    let path = crate_dir.join(FILE_NAME);
    let json = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        json => json.cannot("read", &path)?,
    };
    serde_json::from_slice(&json).map(Some).map_err(|error| {
        Diagnostic::new(
            format!("{} is damaged: {error}", path.display()),
            "delete that crate's folder, so that Cargo unpacks it again",
        )
    })
}

/// Stands for all the code that goes into the libraries.
pub fn sources(crate_dir: &Path, llama_cpp: &Source) -> Result<String> {
    let ours = Tree::read(crate_dir, &[native::FOLDER])?.digest();
    Ok(tree::sha256(
        [llama_cpp.digest(), ours, headers::hash(crate_dir)].concat(),
    ))
}
