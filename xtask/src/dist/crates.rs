//! The workspace as it is published: the checkout, with llama.cpp, the ready-built packages and their hashes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ggml_hip_build::prebuilt::index::{self, Index};
use ggml_hip_build::tree;

use super::output::{self, VERSION};
use super::platform::Built;
use crate::{projects, util, vendor};

/// Cargo locks and vendors such a dependency, but downloads it for no build.
const NEVER_BUILT: &str = "
# Never built: the build script takes the one that it needs.
[target.'cfg(any())'.dependencies]
";

/// Fills `workspace`, and returns its crates' archives, which Cargo writes below `target`.
pub fn package(built: &[Built], workspace: &Path, target: &Path) -> Result<Vec<PathBuf>> {
    tree::remove(workspace)?;
    let mut git = Command::new("git");
    let tracked = util::output(git.current_dir(util::workspace()).args(["ls-files", "-z"]))?;
    for name in tracked.split_terminator('\0') {
        tree::write(
            &workspace.join(name),
            fs::read(util::workspace().join(name))?,
        )?;
    }
    let sys = workspace.join("ggml-hip-sys");
    vendor::llama_cpp(&sys)?;

    let mut manifest = fs::read_to_string(sys.join("Cargo.toml"))? + NEVER_BUILT;
    let mut names = Vec::from(projects::CRATES);
    for system in built {
        for package in system.platform.packages.values() {
            let name = &package.name;
            output::copy_folder(&system.folder.join(name), &workspace.join(name))?;
            manifest += &format!("{name} = {{ path = \"../{name}\", version = \"={VERSION}\" }}\n");
            names.push(name);
        }
    }
    tree::write(&sys.join("Cargo.toml"), manifest)?;
    let platforms = (built.iter()).map(|system| (system.triple.into(), system.platform.clone()));
    let json = serde_json::to_string_pretty(&Index::from_iter(platforms))?;
    tree::write(&sys.join(index::FILE_NAME), json)?;
    projects::archives(workspace, &names, target)
}
