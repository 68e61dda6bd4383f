//! Reads the workspace's source for the checks in `tests/`.

mod modules;

use std::fs;
use std::path::{Path, PathBuf};

pub use modules::{Crate, Edge};

/// The root of this workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

/// Every file below `dir`, but for hidden ones, build output and upstream's tree.
pub fn files(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with('.') || name == "target" || name == "llama.cpp" {
            continue;
        }
        found.extend(if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        });
    }
    found.sort();
    found
}

/// The root file of every library, program and build script below `dir`.
pub fn crate_roots(dir: &Path) -> Vec<PathBuf> {
    let is_root = |file: &PathBuf| {
        let named = ["src/lib.rs", "src/main.rs", "build/main.rs", "build.rs"];
        let folder = file.parent().unwrap();
        let program = if file.ends_with("main.rs") {
            folder.parent().unwrap()
        } else {
            folder
        };
        let in_package = |name: &&str| {
            let package = file.ancestors().nth(name.split('/').count()).unwrap();
            file.ends_with(name) && package.join("Cargo.toml").is_file()
        };
        named.iter().any(in_package) || program.ends_with("src/bin")
    };
    files(dir).into_iter().filter(is_root).collect()
}
