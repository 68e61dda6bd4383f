//! Makes all that a release publishes, in `target/dist/release`. CONTRIBUTING.md has the steps after it.

mod command;
mod crates;
mod platform;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ggml_hip_build::tree::{self, Tree};

use crate::util;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Make a release's files: the crates, the ready-built libraries and the command. It publishes nothing.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Do only this step.
    step: Option<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Step {
    /// Build this system's libraries and command, into `target/dist/platforms`.
    Platform,
    /// Make the release from every system's folder there.
    Release,
}

pub fn run(args: Args) -> Result<()> {
    if args.step != Some(Step::Release) {
        platform::build(&folder("platforms"))?;
    }
    if args.step != Some(Step::Platform) {
        release()?;
    }
    Ok(())
}

/// One of `platforms`, `workspace` and `release`, or of the folders for work in between.
pub fn folder(name: &str) -> PathBuf {
    util::workspace().join("target/dist").join(name)
}

/// The command that the platform step built.
pub fn cli() -> PathBuf {
    let name = format!("llama-hip{}", std::env::consts::EXE_SUFFIX);
    folder("cargo").join("release").join(name)
}

fn release() -> Result<()> {
    let (workspace, release) = (folder("workspace"), folder("release"));
    tree::remove(&release)?;
    let built = platform::read_all(&folder("platforms"))?;
    let mut files = crates::package(&built, &workspace, &folder("cargo"))?;
    files.extend(built.iter().map(|platform| platform.command()));
    fs::create_dir_all(&release)?;
    for file in files {
        fs::copy(&file, release.join(file.file_name().unwrap_or_default()))?;
    }
    let publishable = format!("llama-hip-{VERSION}-workspace.tar.gz");
    archive(&workspace, &release.join(publishable))?;

    let sums = Tree::read(&release, &tree::list(&release)?)?.listing();
    tree::write(&release.join("SHA256SUMS"), &sums)?;
    eprintln!("{sums}The release is in {}", release.display());
    Ok(())
}

/// In the format that the name of `to` ends in. Windows' own tar writes ZIP too.
fn archive(folder: &Path, to: &Path) -> Result<()> {
    util::run(
        Command::new("tar")
            .current_dir(folder.parent().unwrap_or(folder))
            .args(["--auto-compress", "-cf"])
            .arg(to)
            .arg(folder.file_name().unwrap_or_default()),
    )
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let names = tree::list(from)?;
    Ok(Tree::read(from, &names)?.mirror(&Tree::read(to, &names)?)?)
}
