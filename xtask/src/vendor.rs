//! The llama.cpp tree, and its copy inside ggml-hip-sys.

use std::path::PathBuf;

use anyhow::Result;

use crate::script::cache::Cache;
use crate::script::env::Env;
use crate::script::pin;
use crate::script::source::{FOLDER, Source, USED};
use crate::script::tree::Tree;
use crate::util;

/// The tree that a build would use: `LLAMA_CPP_SRC`, else the pinned one.
pub fn source() -> Result<PathBuf> {
    Env::current()
        .folder_setting("LLAMA_CPP_SRC")?
        .map_or_else(pinned, Ok)
}

/// The cache's copy of the pinned tree, downloaded if need be.
pub fn pinned() -> Result<PathBuf> {
    let env = Env::current();
    let source = Source::pinned(&util::workspace().join("ggml-hip-sys"), util::workspace());
    Ok(source.provide(&env, &Cache::locate(&env)?)?.folder)
}

pub fn run() -> Result<()> {
    let copy = util::workspace().join("ggml-hip-sys").join(FOLDER);
    Tree::read(&pinned()?, &USED)?.mirror(&Tree::read(&copy, &USED)?)?;
    eprintln!("llama.cpp {} is in {}", pin::VERSION, copy.display());
    Ok(())
}
