//! The `llama-hip` command as a release has it: a bundle for any processor, with Vulkan.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::tree;
use ggml_hip_layout::files::{self, file_name};

use super::output::{self, VERSION};
use crate::cross::Cross;
use crate::{tools, util};

const PACKAGE: &str = "--package=llama-hip-cli";
/// With any of these, the libraries would not be what their users asked for.
const FOREIGN: [&str; 6] = [
    "GGML_CMAKE_ARGS",
    "LLAMA_CPP_SRC",
    "LLAMA_HIP_LIB_DIR",
    "LLAMA_HIP_SKIP_BUILD",
    "CFLAGS",
    "CXXFLAGS",
];

pub fn archive_name(system: &str) -> String {
    let is_windows = system.ends_with("windows");
    let ending = if is_windows { "zip" } else { "tar.gz" };
    format!("llama-hip-{VERSION}-{system}.{ending}")
}

/// Builds the command and its libraries from source, and returns their bundle.
pub fn bundle(system: &str, cross: Option<&Cross>) -> Result<PathBuf> {
    tools::ensure()?;
    let build = ["build", "--release", "--locked", PACKAGE];
    let mut cargo = match cross {
        Some(cross) => cross.cargo(&build),
        None => {
            let mut cargo = util::cargo();
            cargo.args(build);
            cargo
        }
    };
    cargo.arg("--target-dir");
    cargo.arg(output::folder("cargo")).envs([
        ("GGML_CPU", "portable"),
        ("GGML_HIP", "off"),
        ("GGML_VULKAN", "on"),
        ("GGML_PREBUILT", "off"),
        ("LLAMA_HIP_EMBED", "off"),
        ("CARGO_PROFILE_RELEASE_STRIP", "true"),
    ]);
    for name in FOREIGN {
        cargo.env_remove(name);
    }
    let program = util::executable(&util::messages(&mut cargo)?)?;

    let bundle = output::folder("bundle").join(format!("llama-hip-{VERSION}-{system}"));
    tree::remove(&bundle)?;
    let mut cli = Command::new(output::cli());
    util::output(cli.arg("bundle").arg(program).arg("--out").arg(&bundle))?;
    Ok(bundle)
}

/// Adds the licences of the crates in the command, and archives its bundle.
pub fn archive(bundle: &Path, to: &Path) -> Result<()> {
    let used = ["tree", PACKAGE, "--edges=normal", "--prefix=none"];
    let used = util::output(util::cargo().args(used))?;
    let used = BTreeSet::from_iter(used.lines().filter_map(|line| {
        let mut words = line.split(' ');
        Some((words.next()?, words.next()?.strip_prefix('v')?))
    }));
    let (folder, mut list) = (bundle.join("licenses/crates"), String::new());
    for package in util::packages(util::workspace())? {
        let field = |name| package[name].as_str().unwrap_or_default();
        let (name, version) = (field("name"), field("version"));
        if !used.contains(&(name, version)) || package["source"].is_null() {
            continue;
        }
        list += &format!("{name} {version}: {}\n", field("license"));
        let source = Path::new(field("manifest_path")).parent();
        for file in files::list(source.context("a crate has no folder")?) {
            let text = file_name(&file);
            let is_named = |start| text.to_ascii_lowercase().starts_with(start);
            if ["licen", "copying", "notice"].into_iter().any(is_named) && file.is_file() {
                let copy = folder.join(format!("{name}-{version}")).join(text);
                tree::write(&copy, fs::read(&file)?)?;
            }
        }
    }
    tree::write(&folder.join("CRATES.txt"), list)?;
    output::archive(bundle, to)
}
