//! Builds for an AMD GPU with a real ROCm: the machine's own, else Debian testing's. No GPU is needed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::tree;
use ggml_hip_layout::usage;
use rocm_locate::Host;
use serde_json::Value;

use crate::module::Module;
use crate::rocm_host::RocmHost;
use crate::{demo, util, vendor};

const TARGET: &str = "gfx1103";
/// A rare one, which no cache is likely to hold.
const OTHER_TARGET: &str = "gfx1011";
const CLI: [&str; 2] = ["build", "--package=llama-hip-cli"];
/// The libraries that the command adds to the core.
const EXTRAS: [&str; 2] = ["pictures", "rpc"];
/// Is new enough to be used, and so stops a build once CMake has laid it out.
const FAILING_CCACHE: &str = "#!/bin/sh\ntest \"$1\" = --version && echo ccache version 4.10.0\n";
/// Cargo's exit status when a build script fails.
const BUILD_FAILED: i32 = 101;

struct Lane {
    host: RocmHost,
    scratch: PathBuf,
}

pub fn run() -> Result<()> {
    let lane = Lane {
        host: RocmHost::find()?,
        scratch: util::scratch("rocm")?,
    };

    eprintln!(
        "Building for {TARGET}; logs are in {}",
        util::cache()?.join("logs").display()
    );
    let messages = util::messages(lane.host.cargo(TARGET).args(CLI))?;
    check_module(&messages, TARGET)?;
    if Host::current().gpus().default_targets().is_empty() {
        lane.check_cpu_fallback(&util::executable(&messages)?)?;
    } else {
        eprintln!("skipped: running with no GPU, as this machine has one");
    }
    if lane.host.is_debian_root() {
        // These tests know what Debian's packages hold.
        let tests = [
            "test",
            "--package=rocm-locate",
            "--test=locate",
            "--",
            "--ignored",
            "real_install",
        ];
        util::run(lane.host.cargo("").args(tests))?;
    }
    lane.check_second_build_is_idle()?;
    lane.check_target_changes()?;
    lane.check_unknown_option_is_refused()?;
    lane.check_nothing_is_recompiled()?;
    lane.check_restored_cache(&util::library_dir(&messages)?)
}

impl Lane {
    /// Cargo with no working CMake, so that it fails unless the cache has everything.
    fn cached_cargo(&self, targets: &str) -> Command {
        let mut cargo = self.host.cargo(targets);
        cargo.env("CMAKE", "false");
        cargo
    }

    fn check_cpu_fallback(&self, program: &Path) -> Result<()> {
        let ask = |device| {
            let mut command = self.host.command(program);
            command.args([
                "run",
                "--json",
                "--temperature=0",
                "--max-tokens=16",
                "--device",
                device,
            ]);
            command.args([demo::MODEL, "What is the capital of Japan?"]);
            command
        };
        let loader_log = self.scratch.join("loader");
        let answer = util::output(
            ask("auto")
                .env("LD_DEBUG", "libs")
                .env("LD_DEBUG_OUTPUT", &loader_log),
        )?;
        let answer: Value = serde_json::from_str(&answer)?;
        let reason = answer["cpu_reason"]
            .as_str()
            .with_context(|| format!("no reason for the CPU in {answer}"))?;
        ensure!(
            answer["text"] == "The capital of Japan is Tokyo.",
            "wrong answer: {answer}"
        );

        let logs = tree::list(&self.scratch)?
            .into_iter()
            .filter_map(|name| fs::read_to_string(self.scratch.join(name)).ok());
        let logs: String = logs.collect();
        let loaded = logs
            .lines()
            .any(|line| line.contains("calling init") && line.ends_with("libggml-hip.so"));
        ensure!(
            loaded,
            "the program never loaded the HIP module; it said: {reason}"
        );

        let cause = reason.lines().next().unwrap_or_default();
        let refusal = util::failure(&mut ask("gpu"), 1)?;
        ensure!(
            refusal.contains(cause),
            "--device gpu did not say {cause:?}:\n{refusal}"
        );
        eprintln!("ok: the module loads, the CPU answers, and --device gpu refuses: {cause}");
        Ok(())
    }

    fn check_second_build_is_idle(&self) -> Result<()> {
        // An editor and a terminal differ in PATH.
        let messages =
            util::messages(self.host.cargo(TARGET).args(CLI).env("FIRST", "/elsewhere"))?;
        let redone = messages.iter().find(|message| message["fresh"] == false);
        ensure!(redone.is_none(), "a second build did work: {redone:?}");
        eprintln!("ok: a second build, with another PATH, does nothing");
        Ok(())
    }

    fn check_target_changes(&self) -> Result<()> {
        for (wrong, complaint) in [
            ("gxf1103", "gxf1103"),
            ("gfx2999", "cannot compile for gfx2999"),
        ] {
            let said = util::failure(self.host.cargo(wrong).args(CLI), BUILD_FAILED)?;
            ensure!(
                said.contains(complaint) && said.contains("fix: "),
                "{wrong} gave:\n{said}"
            );
        }

        let ccache = self.scratch.join("ccache");
        fs::write(&ccache, FAILING_CCACHE)?;
        util::run(Command::new("chmod").arg("+x").arg(&ccache))?;
        let said = util::failure(
            self.host
                .cargo(OTHER_TARGET)
                .args(CLI)
                .env("FIRST", &self.scratch),
            BUILD_FAILED,
        )?;
        let (_, folder) = said
            .rsplit_once("afresh, delete ")
            .with_context(|| format!("no build began:\n{said}"))?;
        let folder = Path::new(folder.lines().next().unwrap_or_default());
        let planned = offload_targets(&fs::read_to_string(folder.join("build.ninja"))?);
        ensure!(
            planned == [OTHER_TARGET.to_owned()].into(),
            "asked for {OTHER_TARGET}, but planned {planned:?}"
        );

        check_module(
            &util::messages(self.cached_cargo(TARGET).args(CLI))?,
            TARGET,
        )?;
        eprintln!("ok: a wrong target fails clearly, and a new or corrected one takes effect");
        Ok(())
    }

    fn check_unknown_option_is_refused(&self) -> Result<()> {
        let mut cargo = self.host.cargo(TARGET);
        let said = util::failure(
            cargo
                .args(CLI)
                .env("GGML_CMAKE_ARGS", "-DGGML_HIP_UMA=ON")
                .env("FIRST", &self.scratch),
            BUILD_FAILED,
        )?;
        ensure!(
            said.contains("no CMake option GGML_HIP_UMA"),
            "a removed option gave:\n{said}"
        );
        eprintln!("ok: an option that llama.cpp has dropped fails the build");
        Ok(())
    }

    fn check_nothing_is_recompiled(&self) -> Result<()> {
        let project = self.scratch.join("second project");
        let sys = util::workspace().join("ggml-hip-sys");
        util::write_project(
            &project,
            &format!("ggml-hip-sys = {{ path = {sys:?}, features = {EXTRAS:?} }}"),
            "fn main() {}",
        )?;
        let second = format!("--manifest-path={}", project.join("Cargo.toml").display());
        let (sys, features) = (
            "--package=ggml-hip-sys",
            &format!("--features={}", EXTRAS.join(",")),
        );
        for arguments in [
            &["clippy", sys, features][..],
            &["check", sys, features, "--release"],
            &["clean", sys],
            &["check", sys, features],
            &["check", &second],
        ] {
            util::run(self.cached_cargo(TARGET).args(arguments))?;
        }
        eprintln!(
            "ok: clippy, another profile, cargo clean and a second project compile no llama.cpp file"
        );
        Ok(())
    }

    /// The recipe for CI in docs/guide/shipping.md: a new cache gets `lib` alone, without its dates.
    fn check_restored_cache(&self, libraries: &Path) -> Result<()> {
        let cache = self.scratch.join("restored");
        fs::create_dir_all(cache.join("lib"))?;
        for entry in fs::read_to_string(libraries.with_file_name(usage::MADE_FROM))?.lines() {
            let saved = util::cache()?.join("lib").join(entry);
            util::run(
                Command::new("cp")
                    .arg("-r")
                    .arg(saved)
                    .arg(cache.join("lib")),
            )?;
        }
        let features = format!("--features={}", EXTRAS.join(","));
        let mut cargo = self.cached_cargo(TARGET);
        cargo
            .args(["check", "--package=ggml-hip-sys", &features])
            .env("LLAMA_HIP_CACHE", &cache)
            // The published crate carries this tree.
            .env("LLAMA_CPP_SRC", vendor::pinned()?);
        check_module(&util::messages(&mut cargo)?, TARGET)?;
        eprintln!("ok: a cache that was restored from its `lib` compiles nothing");
        Ok(())
    }
}

/// Checks that the module which Cargo's messages lead to has code for `target` alone.
fn check_module(messages: &[Value], target: &str) -> Result<()> {
    let module = util::library_dir(messages)?.join("libggml-hip.so");
    let Module {
        bytes,
        targets: found,
        ..
    } = Module::read(&module)?;
    ensure!(
        found == [target.to_owned()].into(),
        "{} has code for {found:?}",
        module.display()
    );
    eprintln!(
        "ok: the module ({} MB) holds {target} code and no other",
        bytes / 1_000_000
    );
    Ok(())
}

fn offload_targets(commands: &str) -> BTreeSet<String> {
    let words = commands.split_whitespace();
    words
        .filter_map(|word| Some(word.strip_prefix("--offload-arch=")?.to_owned()))
        .collect()
}
