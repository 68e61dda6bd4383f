//! Downloads a crate through Cargo, so that the user's mirrors, proxies and certificates apply.

use std::fs;
use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::tree;

/// A crate in Cargo's download cache.
#[derive(Debug)]
pub struct Download {
    pub archive_sha256: String,
    pub folder: PathBuf,
}

/// The copies of a crate that Cargo already has: one for each registry or mirror.
pub fn downloaded(env: &Env, name: &str, version: &str) -> Vec<Download> {
    let cargo_home = env.get("CARGO_HOME").map(PathBuf::from);
    let Some(cargo_home) = cargo_home.or_else(|| Some(env.home()?.join(".cargo"))) else {
        return Vec::new();
    };
    let (archives, folders) = (
        cargo_home.join("registry/cache"),
        cargo_home.join("registry/src"),
    );
    let registries = tree::list(&archives).unwrap_or_default();
    let copies = registries.iter().filter_map(|registry| {
        let archive = fs::read(
            archives
                .join(registry)
                .join(format!("{name}-{version}.crate")),
        );
        let folder = folders.join(registry).join(format!("{name}-{version}"));
        let archive_sha256 = tree::sha256(archive.ok()?);
        folder.is_dir().then_some(Download {
            archive_sha256,
            folder,
        })
    });
    copies.collect()
}

/// Has Cargo download and unpack one archive, with the configuration that applies in `folder`.
/// The error is what Cargo said.
pub fn download(env: &Env, name: &str, version: &str, folder: &Path) -> Result<(), String> {
    let cargo = Path::new(env.get("CARGO").unwrap_or("cargo".as_ref()));
    let output = env
        .command(cargo)
        .args([
            "info",
            "--color=never",
            "--registry=crates-io",
            &format!("{name}@{version}"),
        ])
        .current_dir(folder)
        .output()
        .map_err(|error| format!("cannot run {}: {error}", cargo.display()))?;
    if output.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&output.stderr)
        .trim_end()
        .to_owned())
}
