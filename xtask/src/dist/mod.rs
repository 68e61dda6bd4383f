//! Makes all that a release publishes, in `target/dist/release`. CONTRIBUTING.md has the steps after it.

mod command;
mod crates;
mod output;
mod platform;

use std::fs;

use anyhow::Result;
use ggml_hip_build::tree::{self, Tree};

use self::output::{VERSION, archive};
pub use self::output::{cli, folder};

/// Make a release's files: the crates, the ready-built libraries and the command. It publishes nothing.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Do only this step.
    step: Option<Step>,
    /// Build only for this machine's own processor. On x86-64 Linux, ARM is otherwise cross-compiled too.
    #[arg(long)]
    no_cross: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Step {
    /// Build the libraries and the command, into `target/dist/platforms`.
    Platform,
    /// Make the release from every system's folder there.
    Release,
}

pub fn run(args: Args) -> Result<()> {
    if args.step != Some(Step::Release) {
        platform::build_all(&folder("platforms"), !args.no_cross)?;
    }
    if args.step != Some(Step::Platform) {
        release()?;
    }
    Ok(())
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
