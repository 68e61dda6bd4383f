//! Takes the models of upstream's `test-llama-archs` through the library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use ggml_hip_build::tree;

use crate::{tools, util, vendor};

/// One or more with each kind of memory, and each that has failed before.
const SAMPLE: &str =
    "^(llama|gemma3|mamba2|qwen35|deepseek2|glm-dsa|kimi-linear|plamo2|hrm_text|cogvlm|dream)$";

/// Check that every architecture gives the logits of a fresh evaluation, from each cache.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the architecture of this name, or those that match this regular expression.
    #[arg(default_value = ".")]
    only: String,
    /// Only a few, with every kind of memory.
    #[arg(long, conflicts_with = "only")]
    sample: bool,
}

pub fn run(args: Args) -> Result<()> {
    tools::ensure()?;
    // The checker is built along with these tests, and so is up to date after a run of them.
    let build = ["test", "--no-run", "--workspace", "--test=api"];
    let mut messages = util::messages(util::cargo().args(build))?;
    let libraries = util::library_dir(&messages)?;
    messages.retain(|message| message["target"]["name"] == "architecture");
    let checker = util::executable(&messages)?;

    let work = util::scratch("architectures")?;
    let folder = work.join("models");
    let only = if args.sample { SAMPLE } else { &args.only };
    util::output(
        Command::new(build_writer(&work, &libraries)?)
            // ggml looks for its back ends there.
            .current_dir(&libraries)
            .args(["--seed", "1", "--stdev", "0.3", "--arch", only, "--out"])
            .arg(&folder),
    )?;
    let names = tree::list(&folder.join("saved"))?;
    ensure!(!names.is_empty(), "no architecture matches {only}");

    let (pending, failed) = (Mutex::new(names.iter()), Mutex::new(Vec::new()));
    let next = || pending.lock().ok()?.next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(name) = next() {
                    if !check(&checker, &folder, name) {
                        failed
                            .lock()
                            .iter_mut()
                            .for_each(|failed| failed.push(&**name));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap_or_default();
    ensure!(
        failed.is_empty(),
        "{} of {} models failed: {}\nThey are in {}",
        failed.len(),
        names.len(),
        failed.join(", "),
        folder.display()
    );
    println!("All {} models passed", names.len());
    Ok(tree::remove(&work)?)
}

fn check(checker: &Path, folder: &Path, name: &str) -> bool {
    let files = [folder.join(name), folder.join("saved").join(name)];
    let mut command = Command::new(checker);
    // An abort would otherwise start a debugger.
    let (passed, said) = match command.env("GGML_NO_BACKTRACE", "1").args(files).output() {
        Ok(output) if output.stdout.is_empty() => (false, output.stderr),
        Ok(output) => (output.status.success(), output.stdout),
        Err(error) => (false, error.to_string().into()),
    };
    let verdict = if passed { "ok" } else { "FAILED" };
    println!(
        "{verdict:6} {name:32} {}",
        String::from_utf8_lossy(&said).trim()
    );
    passed
}

/// Links with our own core, which takes seconds where upstream's build would take minutes.
fn build_writer(work: &Path, libraries: &Path) -> Result<PathBuf> {
    let (tree, writer) = (vendor::whole()?, work.join("write"));
    let headers = ["", "include", "ggml/include", "common", "vendor"];
    util::run(
        Command::new(std::env::var_os("CXX").unwrap_or("c++".into()))
            // Most of `common` is not called, and so needs nothing further.
            .args([
                "-std=c++17",
                "-w",
                "-ffunction-sections",
                "-Wl,--gc-sections",
            ])
            .args(headers.map(|folder| format!("-I{}", tree.join(folder).display())))
            .arg(util::workspace().join("tests/architectures/write.cpp"))
            .args(["common.cpp", "json.cpp", "log.cpp"].map(|file| tree.join("common").join(file)))
            .arg(format!("-L{0}", libraries.display()))
            .arg(format!("-Wl,-rpath,{}", libraries.display()))
            .args(["-lllama", "-lggml", "-lggml-base", "-pthread", "-o"])
            .arg(&writer),
    )?;
    Ok(writer)
}
