//! Moves the pin to another commit of llama.cpp. CONTRIBUTING.md has the steps.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ggml_hip_build::env::Env;
use ggml_hip_build::source::{self, FOLDER};
use ggml_hip_build::tree::{self, Tree};
use ggml_hip_build::upstream::{Origin, USED};

use crate::{util, vendor};

/// Each line has a hash, a file of llama.cpp's, and the files of ours that were written for it.
const REVIEWED: &str = "ggml-hip-sys/native/cmake/core-reviewed.txt";

/// Pin another llama.cpp, and regenerate the bindings (needs libclang).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The upstream commit, in full.
    #[arg(required_unless_present = "reviewed")]
    commit: Option<String>,

    /// A Python package whose source archive holds that commit unpatched, as NAME==VERSION.
    #[arg(long, requires = "sha256")]
    package: Option<String>,

    /// The SHA-256 of that archive.
    #[arg(long, requires = "package")]
    sha256: Option<String>,

    /// Record that our code fits each file of the pinned tree that it reaches into.
    #[arg(long, exclusive = true)]
    reviewed: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Some(commit) = &args.commit else {
        let (list, _) = rehash(&vendor::pinned()?)?;
        return Ok(tree::write(&util::workspace().join(REVIEWED), list)?);
    };
    ensure!(
        commit.len() == 40 && commit.chars().all(|c| c.is_ascii_hexdigit()),
        "{commit} is no full commit hash\nfix: give all 40 digits"
    );
    let (package, sha256) = (
        args.package.unwrap_or_default(),
        args.sha256.unwrap_or_default(),
    );
    let origin = match package.is_empty() {
        true => Origin::Upstream(commit),
        false => Origin::Package(&package, &sha256),
    };
    let folder: PathBuf = origin
        .unpack(&Env::current(), &util::scratch("pin")?)
        .map_err(anyhow::Error::msg)?;
    let version = source::version_of(&folder)
        .with_context(|| format!("{} states no version", folder.display()))?;

    let sys = util::workspace().join("ggml-hip-sys");
    let file = util::workspace().join("internal/ggml-hip-layout/src/pin.rs");
    let mut text = fs::read_to_string(&file)?;
    for (name, value) in [
        ("VERSION", &*version),
        ("COMMIT", commit),
        ("PACKAGE", &package),
        ("PACKAGE_SHA256", &sha256),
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
    eprintln!("Pinned llama.cpp {version} ({commit}).");
    for change in rehash(&folder)?.1 {
        eprintln!("To review: {change}");
    }
    Ok(())
}

/// The list of reviewed files with their hashes in `tree`, and a line for each that has changed.
fn rehash(tree: &Path) -> Result<(String, Vec<String>)> {
    let (mut list, mut changes) = (String::new(), Vec::new());
    for line in fs::read_to_string(util::workspace().join(REVIEWED))?.lines() {
        let (known, rest) = line.split_once(' ').context("a line has no hash")?;
        let (theirs, ours) = rest
            .split_once(' ')
            .context("a line has none of our files")?;
        let hash = tree::sha256(fs::read(tree.join(theirs)).unwrap_or_default());
        if !hash.starts_with(known) {
            changes.push(format!("{theirs}, for {ours}"));
        }
        list += &format!("{} {rest}\n", &hash[..16]);
    }
    Ok((list, changes))
}

fn with_constant(text: &str, name: &str, value: &str) -> Option<String> {
    let start = text.find(&format!("const {name}:"))?;
    let open = start + text[start..].find('"')?;
    let close = open + text[open..].find("\";")?;
    Some(format!("{}{value:?}{}", &text[..open], &text[close + 1..]))
}

#[test]
fn only_the_named_constant_changes() {
    let text = "const OTHER_VERSION: &str = \"1\";\nconst VERSION: &str =\n    \"1\";\n";
    assert_eq!(
        with_constant(text, "VERSION", "2.0").unwrap(),
        text.replace("    \"1\"", "    \"2.0\"")
    );
}
