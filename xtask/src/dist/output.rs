//! Where a release's files go, and how they are copied and packed.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ggml_hip_build::tree::{self, Tree};

use crate::util;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One of `platforms`, `workspace` and `release`, or of the folders for work in between.
pub fn folder(name: &str) -> PathBuf {
    util::workspace().join("target/dist").join(name)
}

/// The command that the platform step built.
pub fn cli() -> PathBuf {
    let name = format!("llama-hip{}", std::env::consts::EXE_SUFFIX);
    folder("cargo").join("release").join(name)
}

/// In the format that the name of `to` ends in. Windows' own tar writes ZIP too.
pub(super) fn archive(folder: &Path, to: &Path) -> Result<()> {
    util::run(
        Command::new("tar")
            .current_dir(folder.parent().unwrap_or(folder))
            .args(["--auto-compress", "-cf"])
            .arg(to)
            .arg(folder.file_name().unwrap_or_default()),
    )
}

pub(super) fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let names = tree::list(from)?;
    Ok(Tree::read(from, &names)?.mirror(&Tree::read(to, &names)?)?)
}
