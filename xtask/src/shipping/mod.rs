//! Lanes that bundle a program and run it somewhere else: under Wine, under qemu, or without ROCm.

pub mod arm;
mod msvc_mode;
pub mod portable;
pub mod prebuilt;
mod registry;
pub mod rocm_bundle;
mod single_file;
pub mod vulkan;
pub mod whisper;
pub mod windows;
pub mod windows_build;
pub mod windows_server;
mod wine;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{demo, util};

/// Selects the example that continues a prompt greedily.
const COMPLETE: [&str; 4] = [
    "build",
    "--package=examples",
    "--bin=complete",
    "--no-default-features",
];

fn executable(cargo: &mut Command) -> Result<PathBuf> {
    util::executable(&util::messages(cargo)?)
}

/// This machine's own `llama-hip` command.
fn cli() -> Result<PathBuf> {
    executable(util::cargo().args(["build", "--package=llama-hip-cli"]))
}

/// Bundles `program`, and then moves the bundle to `to`.
fn bundle(program: &Path, to: &Path) -> Result<()> {
    bundle_with(Command::new(cli()?), program, to)
}

fn bundle_with(mut cli: Command, program: &Path, to: &Path) -> Result<()> {
    let first = to.with_file_name("as-bundled");
    util::output(cli.arg("bundle").arg(program).arg("--out").arg(&first))?;
    Ok(fs::rename(first, to)?)
}

/// A bundle's files, with their sizes.
fn sizes(bundle: &Path) -> Result<Vec<(String, u64)>> {
    let report: Value = serde_json::from_slice(&fs::read(bundle.join("BUILD_INFO.json"))?)?;
    let files = report["files"].as_array().context("it lists no files")?;
    let size = |file: &Value| Some((file["path"].as_str()?.to_owned(), file["size"].as_u64()?));
    Ok(files.iter().filter_map(size).collect())
}

fn megabytes(files: &[(String, u64)]) -> u64 {
    files.iter().map(|(_, size)| size).sum::<u64>() / 1_000_000
}

/// Puts the reference model at `to`.
fn place_model(to: &Path) -> Result<()> {
    place_model_with(&cli()?, to)
}

fn place_model_with(cli: &Path, to: &Path) -> Result<()> {
    let model = Path::new(&util::output(
        Command::new(cli).args(["pull", demo::MODEL]),
    )?)
    .canonicalize()?;
    Ok(fs::hard_link(&model, to).or_else(|_| fs::copy(&model, to).map(drop))?)
}

/// Checks that `complete`, which lacks only its prompt and its token limit, prints the reference
/// text for the first `count` prompts.
fn check_reference(count: usize, complete: impl Fn() -> Command) -> Result<()> {
    let reference: Value = serde_json::from_slice(&fs::read(
        util::workspace().join("tests/reference/transformers.json"),
    )?)?;
    let cases = reference["complete"]
        .as_array()
        .filter(|cases| !cases.is_empty())
        .context("no reference cases")?;
    for case in cases.iter().take(count) {
        let (Some(prompt), Some(tokens), Some(expected)) = (
            case["prompt"].as_str(),
            case["tokens"].as_array(),
            case["text"].as_str(),
        ) else {
            anyhow::bail!("a reference case is incomplete: {case}");
        };
        let output = complete()
            .arg(prompt)
            .arg(tokens.len().to_string())
            .stderr(Stdio::inherit())
            .output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success() && text.strip_suffix('\n').unwrap_or(&text) == expected,
            "{prompt:?} gave {text:?} and {}, not {expected:?}",
            output.status
        );
        eprintln!("ok: {} tokens after {prompt:?}", tokens.len());
    }
    Ok(())
}
