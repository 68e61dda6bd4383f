//! Uses a release as someone who has only Rust does, and ships the program as one file.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::tree;
use ggml_hip_layout::files::{self, file_name};

use super::registry::Registry;
use super::vulkan::{LAVAPIPE, ON_LAVAPIPE};
use super::{arm, check_reference, executable, place_model_with, single_file};
use crate::cross::Cross;
use crate::debian::{self, Root};
use crate::{build_time, dist, tools, util};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Rust's linker, and the driver.
const PACKAGES: [&str; 3] = ["gcc", "libc6-dev", "mesa-vulkan-drivers"];
const ABSENT: [&str; 7] = ["c++", "g++", "clang", "cmake", "ninja", "python", "glslc"];
/// Cargo's exit status when a build script fails.
const BUILD_FAILED: i32 = 101;

/// Times the loading of the libraries alone.
const START: &str = r#"fn main() -> Result<(), Box<dyn std::error::Error>> {
    let started = std::time::Instant::now();
    ggml_hip_sys::runtime().map_err(|error| error.to_string())?;
    println!("{}", started.elapsed().as_secs_f64() * 1e3);
    Ok(())
}
"#;

/// Build a project from `dist`'s crates in a root with only Rust, and ship it as one file (needs root).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also time that build from source, with no cache (20 CPU-minutes).
    #[arg(long)]
    from_source: bool,
}

struct Lane {
    root: Root,
    scratch: PathBuf,
    sysroot: PathBuf,
    registry: Registry,
}

pub fn run(args: Args) -> Result<()> {
    dist::run(dist::Args::default())?;
    let lane = Lane::new()?;
    let model = lane.scratch.join("model.gguf");
    place_model_with(&dist::cli(), &model)?;

    let build = ["build", "--release"];
    let minutes = build_time::cpu_minutes("the new project", &mut [lane.cargo(&build)])?;
    eprintln!("ok: with only Rust, a Vulkan build takes {minutes:.2} CPU-minutes");
    let built = lane.scratch.join("project/target/release");
    let complete = || {
        let mut command = lane.command(&LAVAPIPE, &built.join("outside"));
        command.arg(&model);
        command
    };
    let said = util::failure(complete().args(["Hello", "1"]), 0)?;
    let is_offloaded = ON_LAVAPIPE.iter().all(|words| said.contains(words));
    ensure!(is_offloaded, "it did not run on lavapipe:\n{said}");
    check_reference(usize::MAX, complete)?;

    single_file::check(&built.join("outside"), &built.join("start"), &model)?;
    if cfg!(target_arch = "x86_64") {
        lane.check_arm(&model)?;
    }
    if args.from_source {
        let ratio = minutes / lane.time_from_source()?;
        eprintln!("Ready-built libraries take {ratio:.2} of that time");
    }
    lane.check_bad_downloads()?;
    lane.check_vendoring()?;
    lane.check_install(&model)
}

impl Lane {
    fn new() -> Result<Self> {
        let (scratch, sysroot) = (util::scratch("prebuilt")?, util::sysroot()?);
        let root = Root::ensure("linker", "bookworm", &PACKAGES)?;
        for program in files::list(&root.path().join("usr/bin")) {
            let name = file_name(&program);
            // Mesa's package brings it, for a script.
            if name.starts_with("python") {
                fs::remove_file(program)?;
            } else {
                ensure!(!ABSENT.contains(&&*name), "the root has {name}");
            }
        }
        let registry = Registry::start(&dist::folder("workspace"), &dist::folder("release"))?;
        tree::write(&scratch.join("home/.cargo/config.toml"), registry.config())?;

        let project = scratch.join("project");
        util::write_project(
            &project,
            &format!("llama-hip = {VERSION:?}\nggml-hip-sys = {VERSION:?}"),
            include_str!("../../../examples/src/bin/complete.rs"),
        )?;
        fs::remove_file(project.join("Cargo.lock"))?;
        tree::write(&project.join("src/bin/start.rs"), START)?;
        Ok(Self {
            root: root.share(&scratch).share(&sysroot),
            scratch,
            sysroot,
            registry,
        })
    }

    /// It sees no variable, cache or tool of this machine's.
    fn command(&self, variables: &[&str], program: &Path) -> Command {
        let mut command = self.root.command("env");
        command
            .current_dir(self.scratch.join("project"))
            .arg("--ignore-environment")
            .arg(format!("HOME={}/home", self.scratch.display()))
            .arg(format!("PATH={}/bin:/usr/bin", self.sysroot.display()))
            .args(variables)
            .arg(program);
        command
    }

    fn cargo(&self, arguments: &[&str]) -> Command {
        let mut cargo = self.command(&["GGML_VULKAN=on"], Path::new("cargo"));
        cargo.args(arguments);
        cargo
    }

    /// Has this machine's `cargo` build that project, with a cache and a target folder that are new.
    fn on_host(&self, mut cargo: Command, name: &str) -> Command {
        cargo
            .current_dir(self.scratch.join("project"))
            .env("CARGO_HOME", self.scratch.join("home/.cargo"))
            .env("CARGO_TARGET_DIR", self.scratch.join(name))
            .env("LLAMA_HIP_CACHE", self.scratch.join(name).join("cache"))
            .envs([("GGML_VULKAN", "on"), ("GGML_HIP", "off")]);
        cargo
    }

    fn time_from_source(&self) -> Result<f64> {
        // The registry has only a release's crates, and not those that carry the shaders' tools.
        let cache = self.scratch.join("from-source/cache");
        fs::create_dir_all(&cache)?;
        util::run(
            Command::new("ln")
                .arg("-s")
                .arg(util::cache()?.join("src"))
                .arg(cache),
        )?;
        let mut cargo = self.on_host(util::cargo(), "from-source");
        cargo
            .args(["build", "--release"])
            .env("PATH", tools::search_path()?)
            .envs([("GGML_PREBUILT", "off"), ("CCACHE_DISABLE", "1")]);
        build_time::cpu_minutes("the same from source", &mut [cargo])
    }

    fn check_arm(&self, model: &Path) -> Result<()> {
        debian::install_on_host(&[arm::QEMU])?;
        let build = Cross::arm()?.cargo(&["build", "--bin=outside"]);
        let program = executable(&mut self.on_host(build, "arm"))?;
        let compiled = files::list(&self.scratch.join("arm/cache/build"));
        ensure!(compiled.is_empty(), "it compiled {compiled:?}");
        check_reference(1, || {
            let mut qemu = arm::emulated(arm::ARMV8_0, &program);
            qemu.arg(model);
            qemu
        })?;
        eprintln!("ok: a build for ARM takes its packages, and runs under qemu");
        Ok(())
    }

    /// Deletes the cache and Cargo's copies of the ready-built packages, and names the core's archive.
    fn forget_libraries(&self) -> Result<String> {
        tree::remove(&self.scratch.join("home/.cache"))?;
        let registries = ["cache", "src"]
            .into_iter()
            .flat_map(|kind| files::list(&self.scratch.join("home/.cargo/registry").join(kind)));
        for path in registries.flat_map(|registry| files::list(&registry)) {
            let is_part = |part| file_name(&path).starts_with(&format!("ggml-hip-{part}-"));
            if ["core", "vulkan"].into_iter().any(is_part) {
                tree::remove(&path)?;
            }
        }
        let arch = std::env::consts::ARCH;
        Ok(format!("ggml-hip-core-{arch}-linux-{VERSION}.crate"))
    }

    fn check_bad_downloads(&self) -> Result<()> {
        let name = self.forget_libraries()?;
        let whole = self.registry.replace(&name, None);
        let whole = whole.context("the registry has no core")?;
        let fails_with = |phrases: &[&str]| {
            let said = util::failure(&mut self.cargo(&["build", "--release"]), BUILD_FAILED)?;
            let says_all = phrases.iter().all(|phrase| said.contains(phrase));
            ensure!(says_all, "it did not say {phrases:?}:\n{said}");
            Ok(())
        };
        fails_with(&["a C++ compiler", "is built from source: Cargo could not"])?;
        self.registry.replace(&name, Some(whole[1..].to_vec()));
        fails_with(&["does not match its published hash"])?;
        self.registry.replace(&name, Some(whole));
        eprintln!("ok: a failed download turns to the source, and a changed one is an error");
        Ok(())
    }

    fn check_vendoring(&self) -> Result<()> {
        let vendor = ["vendor", "--respect-source-config"];
        util::failure(&mut self.cargo(&vendor), 0)?;
        let name = self.forget_libraries()?;
        let whole = self.registry.replace(&name, None);
        util::run(&mut self.cargo(&[
            "check",
            "--quiet",
            "--offline",
            "--package=ggml-hip-sys",
            "--config=source.crates-io.replace-with='vendored'",
            "--config=source.vendored.directory='vendor'",
        ]))?;
        self.registry.replace(&name, whole);
        eprintln!("ok: `cargo vendor` takes the packages along, and the build finds them offline");
        Ok(())
    }

    fn check_install(&self, model: &Path) -> Result<()> {
        // It is still the release profile, and takes a third of the time.
        let quick = "--config=profile.release.opt-level=0";
        util::run(&mut self.cargo(&["install", "--quiet", quick, "llama-hip-cli"]))?;
        let cli = self.scratch.join("home/.cargo/bin/llama-hip");
        let answers = || {
            let mut run = self.command(&[], &cli);
            run.args(["run", "--temperature=0"]).arg(model);
            let answer = util::output(run.arg("What is the capital of Japan?"))?;
            ensure!(answer.contains("Tokyo"), "it answered {answer:?}");
            Ok(())
        };
        self.forget_libraries()?;
        answers()?;
        let prune = ["cache", "prune", "--older-than=0"];
        let pruned = util::output(self.command(&[], &cli).args(prune))?;
        ensure!(pruned.contains("run/embedded-"), "it pruned:\n{pruned}");
        answers()?;
        eprintln!("ok: the installed command answers after its cache is deleted, and pruned");
        Ok(())
    }
}
