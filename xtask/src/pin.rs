//! Moves to the llama.cpp in another release of the crate that carries it.

use std::fs;

use anyhow::{Context, Result};
use ggml_hip_build::env::Env;
use ggml_hip_build::fetch;
use ggml_hip_build::pinned::Pinned;
use ggml_hip_build::source::{self, FOLDER, USED};
use ggml_hip_build::tree::{self, Tree};
use ggml_hip_layout::pin;

use crate::util;

/// Pin another llama.cpp, and regenerate the bindings (needs libclang).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The version of the carrier crate, which internal/ggml-hip-layout/src/pin.rs names.
    version: String,
    /// llama.cpp's commit, if the carrier's README does not give it.
    #[arg(long)]
    commit: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let env = Env::current();
    Pinned::LLAMA_CPP.download(&env, &args.version, util::workspace())?;
    let download = fetch::downloaded(&env, pin::CARRIER, &args.version).pop();
    let download = download.with_context(|| {
        format!(
            "Cargo has no {} {}\nfix: give all three numbers",
            pin::CARRIER,
            args.version
        )
    })?;
    let folder = download.folder.join(FOLDER);
    let version = source::version_of(&folder)
        .with_context(|| format!("{} states no version", folder.display()))?;
    let readme = fs::read_to_string(download.folder.join("README.md")).unwrap_or_default();
    let commit = args.commit.as_deref().or_else(|| commit_in(&readme));
    let commit =
        commit.context("the carrier's README names no commit\nfix: give it with --commit")?;

    let sys = util::workspace().join("ggml-hip-sys");
    let file = util::workspace().join("internal/ggml-hip-layout/src/pin.rs");
    let mut text = fs::read_to_string(&file)?;
    for (name, value) in [
        ("VERSION", &*version),
        ("COMMIT", commit),
        ("CARRIER_VERSION", &args.version),
        ("ARCHIVE_SHA256", &download.archive_sha256),
        ("TREE_SHA256", &Tree::read(&folder, USED)?.digest()),
    ] {
        text = with_constant(&text, name, value)
            .with_context(|| format!("{} has no {name}", file.display()))?;
    }
    tree::write(&file, text)?;

    // This process has the old pin compiled in. Windows also cannot replace it while it runs.
    let xtask = |task| {
        util::run(
            util::cargo()
                .args(["run", "--quiet", "--package=xtask", "--features=bindgen"])
                .args(["--target-dir=target/bindgen", "--", task])
                .env_remove("LLAMA_CPP_SRC"),
        )
    };
    xtask("bindings")?;
    if sys.join(FOLDER).is_dir() {
        xtask("vendor")?;
    }
    eprintln!(
        "Pinned llama.cpp {version} ({commit}). Check that the carrier does not patch it, and run .ci/run."
    );
    Ok(())
}

fn commit_in(readme: &str) -> Option<&str> {
    let (_, rest) = readme.split_once("llama.cpp version:")?;
    let mut words = rest
        .lines()
        .next()?
        .split(|c: char| !c.is_ascii_alphanumeric());
    words.find(|word| word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit()))
}

fn with_constant(text: &str, name: &str, value: &str) -> Option<String> {
    let start = text.find(&format!("const {name}:"))?;
    let open = start + text[start..].find('"')?;
    let close = open + text[open..].find("\";")?;
    Some(format!("{}{value:?}{}", &text[..open], &text[close + 1..]))
}

#[test]
fn only_the_named_constant_changes() {
    let text = "const CARRIER_VERSION: &str = \"1\";\nconst VERSION: &str =\n    \"1\";\n";
    assert_eq!(
        with_constant(text, "VERSION", "2.0").unwrap(),
        text.replace("    \"1\"", "    \"2.0\"")
    );
}
