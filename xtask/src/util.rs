//! Running programs, and the folders that tasks work in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::tree;
use ggml_hip_layout::record::Record;
use serde_json::Value;

pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// The root of the per-user cache.
pub fn cache() -> Result<PathBuf> {
    Ok(Cache::locate(&Env::current())?.root().to_owned())
}

/// Cargo, in the workspace.
pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace());
    // Build scripts watch these, so xtask's own would rebuild what a plain `cargo` has built.
    let is_our_package = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_our_package(&name.to_string_lossy()))
    {
        command.env_remove(name);
    }
    command
}

/// Runs a command to success, with its output on ours.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(status.success(), "{} failed: {status}", describe(command));
    Ok(())
}

/// Runs a command to success, and returns its standard output, trimmed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", describe(command)))?;
    ensure!(
        output.status.success(),
        "{} failed: {}",
        describe(command),
        output.status
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    format!(
        "`{}`",
        words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ")
    )
}

/// An empty folder for a lane's files.
pub fn scratch(lane: &str) -> Result<PathBuf> {
    let folder = workspace().join("target/lanes").join(lane);
    tree::remove(&folder)?;
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Runs a Cargo command to success, and returns its JSON messages.
pub fn messages(cargo: &mut Command) -> Result<Vec<Value>> {
    let lines = output(cargo.arg("--message-format=json-render-diagnostics"))?;
    Ok(lines
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect())
}

/// The executable that Cargo built last.
pub fn executable(messages: &[Value]) -> Result<PathBuf> {
    let path = messages
        .iter()
        .rev()
        .find_map(|message| message["executable"].as_str());
    path.map(PathBuf::from).context("Cargo built no executable")
}

/// The folder of native libraries that the build gave its programs.
pub fn library_dir(messages: &[Value]) -> Result<PathBuf> {
    let variables = messages
        .iter()
        .filter_map(|message| message["env"].as_array())
        .flatten();
    let record = variables
        .filter(|pair| pair[0] == "LLAMA_HIP_BUILD_RECORD")
        .find_map(|pair| pair[1].as_str());
    let record = record.and_then(|record| Record::decode(record.as_bytes()));
    Ok(record.context("the build left no record")?.dir)
}

/// Runs a command that must exit with `code`, and returns its standard error.
pub fn failure(command: &mut Command, code: i32) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", describe(command)))?;
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(
        output.status.code() == Some(code),
        "{} gave {}, not {code}:\n{said}",
        describe(command),
        output.status
    );
    Ok(said)
}

/// Writes a project that belongs to no workspace. It starts from our lock file, to reuse what is compiled.
pub fn write_project(folder: &Path, dependencies: &str, main: &str) -> Result<()> {
    let package = "[workspace]\n\n[package]\nname = \"outside\"\nedition = \"2024\"\n";
    tree::write(
        &folder.join("Cargo.toml"),
        format!("{package}\n[dependencies]\n{dependencies}\n"),
    )?;
    tree::write(
        &folder.join("Cargo.lock"),
        fs::read(workspace().join("Cargo.lock"))?,
    )?;
    Ok(tree::write(&folder.join("src/main.rs"), main)?)
}

/// Every package in the lock file of a workspace, as `cargo metadata` describes it. They are downloaded.
pub fn packages(workspace: &Path) -> Result<Vec<Value>> {
    let arguments = [
        "metadata",
        "--quiet",
        "--format-version=1",
        "--all-features",
    ];
    let json = output(cargo().current_dir(workspace).args(arguments))?;
    let mut metadata: Value = serde_json::from_str(&json)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}

pub fn cargo_home() -> Result<PathBuf> {
    let env = Env::current();
    let usual = || Some(env.home()?.join(".cargo"));
    let home = env.get("CARGO_HOME").map(PathBuf::from).or_else(usual);
    home.context("there is no home folder")
}

/// The toolchain's own folder.
pub fn sysroot() -> Result<PathBuf> {
    Ok(output(Command::new("rustc").args(["--print", "sysroot"]))?.into())
}

/// The toolchain's version, such as `1.95.0`.
pub fn rust_version() -> Result<String> {
    let said = output(Command::new("rustc").arg("--version"))?;
    Ok(said
        .split(' ')
        .nth(1)
        .context("rustc printed no version")?
        .to_owned())
}

/// Installs one package of conda-forge, without its dependencies, under `prefix`.
pub fn conda(prefix: &Path, package: &str) -> Result<()> {
    run(Command::new("micromamba")
        .args([
            "create",
            "--quiet",
            "--yes",
            "--no-deps",
            "--channel=conda-forge",
            "--prefix",
        ])
        .arg(prefix)
        .arg(package))
}
