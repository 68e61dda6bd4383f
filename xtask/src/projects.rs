//! Uses llama-hip as its users do: from projects outside the checkout.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::source::FOLDER;
use ggml_hip_build::tree::{self, Tree};
use ggml_hip_build::upstream::USED;
use ggml_hip_layout::pin;

use crate::{demo, interrupt, tools, util, vendor};

pub const CRATES: [&str; 10] = [
    "rocm-locate",
    "ggml-hip-layout",
    "ggml-hip-build",
    "ggml-hip-sys",
    "llama-hip-models",
    "llama-hip-schema",
    "llama-hip-synthetic",
    "llama-hip",
    "llama-hip-server",
    "llama-hip-cli",
];
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The most that crates.io takes.
const LARGEST_CRATE: u64 = 10_000_000;

const PROGRAM: &str = r#"use std::io::Write;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = llama_hip::Model::load("model.gguf")?;
    let mut chat = model.chat()?;
    for line in std::io::stdin().lines() {
        for piece in chat.send(&line?)? {
            print!("{}", piece?);
            std::io::stdout().flush()?;
        }
        println!();
    }
    Ok(())
}
"#;

/// Packages the crates of these `names`, and returns their archives, which lie below `target`.
pub fn archives(workspace: &Path, names: &[&str], target: &Path) -> Result<Vec<PathBuf>> {
    util::run(
        util::cargo()
            .current_dir(workspace)
            // Cargo counts the vendored tree as uncommitted. `projects` and `prebuilt` do the verifying.
            .args([
                "package",
                "--quiet",
                "--allow-dirty",
                "--no-verify",
                "--target-dir",
            ])
            .arg(target)
            .args(names.iter().map(|name| format!("--package={name}"))),
    )?;
    let archive = |name| target.join(format!("package/{name}-{VERSION}.crate"));
    let archives = Vec::from_iter(names.iter().map(archive));
    for archive in &archives {
        let size = fs::metadata(archive)?.len();
        ensure!(
            size < LARGEST_CRATE,
            "{} is {size} bytes, more than crates.io takes",
            archive.display()
        );
        eprintln!("{} is {:.2} MB", archive.display(), size as f64 / 1e6);
    }
    Ok(archives)
}

pub fn run() -> Result<()> {
    tools::ensure()?;
    let outside = tempfile::tempdir()?;
    let elsewhere = outside.path().join("another folder");
    tree::write(
        &elsewhere.join("question"),
        "What is the capital of Japan?\n",
    )?;
    let model = util::output(util::cargo().args([
        "run",
        "--quiet",
        "--package=llama-hip-cli",
        "--",
        "pull",
        demo::MODEL,
    ]))?;
    fs::copy(model, elsewhere.join("model.gguf"))?;

    from_git(outside.path(), &elsewhere)?;
    from_packages(outside.path(), &elsewhere)
}

/// Tests the last commit. It has no vendored tree, and must find the checkout's build in the cache.
fn from_git(outside: &Path, elsewhere: &Path) -> Result<()> {
    let checkout = util::workspace().to_string_lossy().replace('\\', "/");
    let commit = util::output(
        Command::new("git")
            .current_dir(&checkout)
            .args(["rev-parse", "HEAD"]),
    )?;
    let url = format!("file:///{}", checkout.trim_start_matches('/'));
    let project = outside.join("from git");
    util::write_project(
        &project,
        &format!("llama-hip = {{ git = {url:?}, rev = {commit:?} }}"),
        PROGRAM,
    )?;
    chat(
        &util::executable(&util::messages(&mut build(&project))?)?,
        elsewhere,
    )?;
    eprintln!(
        "ok: a project that depends on a git URL runs from another folder, with no variables"
    );
    Ok(())
}

/// Builds from nothing but the archives: offline, with an empty cache.
fn from_packages(outside: &Path, elsewhere: &Path) -> Result<()> {
    let mut dependencies = format!("llama-hip = \"{VERSION}\"\n\n[patch.crates-io]\n");
    let folders = CRATES.map(|name| format!("{name}-{VERSION}"));
    let checkout = util::workspace();
    vendor::llama_cpp(&checkout.join("ggml-hip-sys"))?;
    for archive in archives(checkout, &CRATES, &checkout.join("target"))? {
        util::run(
            Command::new("tar")
                .current_dir(outside)
                .arg("-xzf")
                .arg(archive),
        )?;
    }
    for (name, folder) in CRATES
        .iter()
        .zip(&folders)
        .filter(|(name, _)| !name.ends_with("-cli") && !name.ends_with("-server"))
    {
        dependencies += &format!("{name} = {{ path = \"../{folder}\" }}\n");
    }
    let carried = Tree::read(
        &outside.join(format!("ggml-hip-sys-{VERSION}")).join(FOLDER),
        USED,
    )?;
    ensure!(
        carried.digest() == pin::TREE_SHA256,
        "the packaged llama.cpp is not the whole pinned tree"
    );

    let project = outside.join("from packages");
    util::write_project(&project, &dependencies, PROGRAM)?;
    let before = Tree::read(outside, &folders)?.digest();
    let mut cargo = build(&project);
    let cache = util::scratch("projects")?.join("缓存 cache");
    cargo.arg("--offline").env("LLAMA_HIP_CACHE", &cache);
    cargo.env("LLAMA_HIP_EMBED", "on");
    // Tools that xtask installed lie in the usual cache.
    cargo.env("PATH", tools::search_path()?);
    let interrupted = cfg!(target_os = "linux").then(|| interrupt::first_build(&cargo, &cache));
    let program = util::executable(&util::messages(&mut cargo)?)?;
    if let Some(all) = interrupted.transpose()? {
        let (_, rest) = interrupt::steps(&cache).context("the build left no log")?;
        ensure!(rest < all, "after Ctrl-C, the build did all {all} steps");
        eprintln!(
            "ok: the terminal shows the build, Ctrl-C ends it, and the next does {rest} of its {all} steps"
        );
    }
    // Permissions would not stop root, so the check is that nothing was written.
    ensure!(
        Tree::read(outside, &folders)?.digest() == before,
        "the build wrote into a crate's source"
    );
    ensure!(
        !fs::read_to_string(project.join("Cargo.lock"))?.contains("clang-sys"),
        "the build needs libclang"
    );
    eprintln!(
        "ok: the packaged crates build offline, without libclang, and leave their source as it was"
    );
    tree::remove(&cache)?;
    chat(&program, elsewhere)?;
    eprintln!("ok: a program that carries its libraries runs once its build's cache is gone");
    Ok(())
}

fn build(project: &Path) -> Command {
    let mut cargo = util::cargo();
    cargo.current_dir(project).arg("build").env(
        "CARGO_TARGET_DIR",
        util::workspace().join("target/projects"),
    );
    cargo.env("GGML_HIP", "off");
    cargo
}

fn chat(program: &Path, folder: &Path) -> Result<()> {
    let question = File::open(folder.join("question"))?;
    let answer = util::output(
        Command::new(program)
            .env_clear()
            .current_dir(folder)
            .stdin(question),
    )?;
    ensure!(
        answer.contains(char::is_alphabetic),
        "{} answered {answer:?}",
        program.display()
    );
    eprintln!("{answer}");
    Ok(())
}
