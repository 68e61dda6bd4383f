//! Takes the models of upstream's `test-llama-archs` through the library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use ggml_hip_build::tree;

use crate::{tools, util, vendor};

/// One or more with each kind of memory, and each that has failed before.
const SAMPLE: &str = "^(llama|gemma3|mamba2|qwen35|qwen4exp|deepseek2|glm-dsa|kimi-linear|plamo2|hrm_text|cogvlm|dream)$";
const HEAD_TEST: &str = "generate::cache::draft_tests::so_does_the_head_of_a_given_model";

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
    let build = ["test", "--no-run", "--workspace", "--lib", "--test=api"];
    let messages = util::messages(util::cargo().args(build))?;
    let libraries = util::library_dir(&messages)?;
    let executable = |name: &str| {
        let its = messages.iter().filter(|it| it["target"]["name"] == name);
        util::executable(&Vec::from_iter(its.cloned()))
    };
    let checkers = Checkers {
        logits: executable("architecture")?,
        unit_tests: executable("llama_hip")?,
    };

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
                    if !checkers.check(&folder, name) {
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

struct Checkers {
    logits: PathBuf,
    /// Only these can see what a head drafts.
    unit_tests: PathBuf,
}

impl Checkers {
    fn check(&self, folder: &Path, name: &str) -> bool {
        let files = [folder.join(name), folder.join("saved").join(name)];
        let mut outcome = outcome_of(Command::new(&self.logits).args(&files));
        if let Ok(checked) = &outcome
            && checked.ends_with(", head")
        {
            let mut test = Command::new(&self.unit_tests);
            test.args(["--ignored", "--exact", HEAD_TEST])
                .env("LLAMA_HIP_TEST_MODEL", &files[0]);
            outcome = match outcome_of(&mut test) {
                Ok(said) if said.contains(" 1 passed") => outcome,
                Ok(said) | Err(said) => Err(said),
            };
        }
        match &outcome {
            Ok(checked) => println!("ok     {name:32} {checked}"),
            Err(fault) => println!("FAILED {name:32} {fault}"),
        }
        outcome.is_ok()
    }
}

/// What it said, as an error if it failed.
fn outcome_of(command: &mut Command) -> Result<String, String> {
    // An abort would otherwise start a debugger.
    let output = command.env("GGML_NO_BACKTRACE", "1").output();
    let output = output.map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match (output.stdout.is_empty(), output.status.success()) {
        (true, _) => Err(text(&output.stderr)),
        (false, false) => Err(text(&output.stdout)),
        (false, true) => Ok(text(&output.stdout)),
    }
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
