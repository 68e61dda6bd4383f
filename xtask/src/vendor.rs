//! The pinned sources, and their copies inside ggml-hip-sys.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::pinned::{Pinned, VENDOR};
use ggml_hip_build::source::{FOLDER, Source};
use ggml_hip_build::tree::Tree;
use ggml_hip_build::upstream::{self, USED};
use ggml_hip_layout::pin;

use crate::util;

/// The tree that a build would use: `LLAMA_CPP_SRC`, else the pinned one.
#[cfg(feature = "bindgen")]
pub fn source() -> Result<PathBuf> {
    Env::current()
        .folder_setting("LLAMA_CPP_SRC")?
        .map_or_else(pinned, Ok)
}

/// `LLAMA_CPP_SRC`, else the pinned tree with what a build leaves out, such as upstream's benchmarks.
pub fn whole() -> Result<PathBuf> {
    Ok(upstream::whole(&Env::current())?)
}

/// The cache's copy of the pinned tree, downloaded if need be.
pub fn pinned() -> Result<PathBuf> {
    let env = Env::current();
    let source = Source::pinned(&util::workspace().join("ggml-hip-sys"));
    Ok(source.provide(&env, &Cache::locate(&env)?)?.folder)
}

pub fn run() -> Result<()> {
    let crate_dir = util::workspace().join("ggml-hip-sys");
    llama_cpp(&crate_dir)?;
    vulkan(&crate_dir.join(VENDOR))
}

/// Puts what the Vulkan module needs besides llama.cpp into a folder of unpacked crates.
pub fn vulkan(crates: &Path) -> Result<()> {
    for pinned in [Pinned::SHADERC, Pinned::VULKAN_HEADERS] {
        let copy = Tree::read(&pinned.within(crates), pinned.used)?;
        pinned
            .downloaded(&Env::current(), util::workspace())?
            .mirror(&copy)?;
    }
    eprintln!(
        "The shader compiler's source and Vulkan's headers are in {}",
        crates.display()
    );
    Ok(())
}

/// `crate_dir` is that of ggml-hip-sys.
pub fn llama_cpp(crate_dir: &Path) -> Result<()> {
    let copy = crate_dir.join(FOLDER);
    Tree::read(&pinned()?, USED)?.mirror(&Tree::read(&copy, USED)?)?;
    eprintln!("llama.cpp {} is in {}", pin::VERSION, copy.display());
    Ok(())
}

#[test]
fn the_whole_tree_has_the_benchmarks_that_are_compared() {
    let tools = whole().unwrap().join("tools");
    for name in ["llama-bench", "batched-bench"] {
        assert!(tools.join(name).join("CMakeLists.txt").is_file(), "{name}");
    }
}
