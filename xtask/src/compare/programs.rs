//! Builds the programs that are compared.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::tree;
use ggml_hip_layout::folder;

use super::args::Args;
use crate::{tools, util, vendor};

/// Where in the cache upstream's programs are built.
const UPSTREAM: &str = "build/compare";

pub struct Programs {
    pub bench: PathBuf,
    pub server: PathBuf,
    pub llama_bench: PathBuf,
    pub batched_bench: PathBuf,
    pub llama_server: PathBuf,
    pub peer: PathBuf,
    /// Our GPU module, which upstream's programs load too: both sides run the same kernels.
    pub gpu_module: Option<PathBuf>,
}

fn program(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{EXE_SUFFIX}"))
}

impl Programs {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            bench: program(folder, "bench"),
            server: program(folder, "llama-hip"),
            llama_bench: program(folder, "llama-bench"),
            batched_bench: program(folder, "llama-batched-bench"),
            llama_server: program(folder, "llama-server"),
            peer: program(folder, "peer"),
            gpu_module: None,
        }
    }

    /// One of upstream's programs, with the model and our GPU module.
    pub fn upstream(&self, program: &Path, model: &Path) -> Command {
        let mut command = Command::new(program);
        let module = self.gpu_module.iter();
        (command.arg("-m").arg(model)).envs(module.map(|module| ("GGML_BACKEND_PATH", module)));
        command
    }

    pub fn build(args: &Args) -> Result<Self> {
        tools::ensure()?;
        let ours = [
            "build",
            "--release",
            "--package=examples",
            "--package=llama-hip-cli",
            "--bin=bench",
            "--bin=llama-hip",
        ];
        let messages = util::messages(util::cargo().args(ours))?;
        let (executable, libraries) = (util::executable(&messages)?, util::library_dir(&messages)?);
        let targets: &[_] = if args.agents.is_empty() {
            &["llama-bench", "llama-batched-bench"]
        } else {
            &["llama-server"]
        };
        let upstream = Self::in_folder(&build_upstream(&libraries, targets)?);
        Ok(Self {
            llama_bench: upstream.llama_bench,
            batched_bench: upstream.batched_bench,
            llama_server: upstream.llama_server,
            peer: if args.peer {
                build_peer()?
            } else {
                PathBuf::new()
            },
            gpu_module: ["ggml-hip", "ggml-vulkan"]
                .iter()
                .map(|name| libraries.join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")))
                .find(|module| module.exists()),
            ..Self::in_folder(
                executable
                    .parent()
                    .context("the executable has no folder")?,
            )
        })
    }
}

/// In a process of its own, since the `cmake` crate prints to the output that carries our
/// results, and panics on a failure.
fn build_upstream(libraries: &Path, targets: &[&str]) -> Result<PathBuf> {
    util::run(
        Command::new(std::env::current_exe()?)
            .arg("upstream-programs")
            .arg(libraries)
            .args(targets)
            .env("PATH", tools::search_path()?)
            .env("CCACHE_BASEDIR", util::cache()?)
            .stdout(std::io::stderr()),
    )?;
    Ok(util::cache()?.join(UPSTREAM).join("build/bin"))
}

/// Upstream's tools, through our CMake project with the options that our core was built with.
pub fn upstream_programs(libraries: &Path, targets: &[String]) -> Result<()> {
    let build = folder::read_manifest(libraries)?
        .context("the libraries have no manifest")?
        .build;
    let folder = util::cache()?.join(UPSTREAM);
    // Another checkout may have configured this folder. Its objects still serve.
    tree::remove(&folder.join("build/CMakeCache.txt"))?;
    let ggml = build
        .flags
        .iter()
        .filter(|flag| flag.starts_with("-DGGML_"))
        .filter(|flag| !flag.starts_with("-DGGML_HIP") && !flag.starts_with("-DGGML_VULKAN"));
    let mut cmake = cmake::Config::new(util::workspace().join("ggml-hip-sys/native/cmake"));
    for flag in ggml {
        cmake.configure_arg(flag);
    }
    let (first, others) = targets.split_first().context("no program is named")?;
    for target in others {
        cmake.build_arg(target);
    }
    if build.target.ends_with("-msvc") {
        // The crate replaces CMake's own flags, of which this is one.
        cmake.cxxflag("/EHsc");
    }
    cmake
        .target(&build.target)
        .host(&build.target)
        .out_dir(folder)
        .generator("Ninja")
        .profile("Release")
        .no_default_flags(true)
        .configure_arg("--log-level=ERROR")
        .define("LLAMA_CPP_SRC", vendor::whole()?)
        .define("GGML_CCACHE", "ON")
        .define("GGML_RPC", "ON")
        .define("LLAMA_OPENSSL", "OFF")
        .define("LLAMA_BUILD_COMMON", "ON")
        .define("LLAMA_BUILD_TOOLS", "ON")
        .define("LLAMA_BUILD_SERVER", "ON")
        .define("LLAMA_USE_PREBUILT_UI", "OFF")
        .build_target(first)
        .build();
    Ok(())
}

fn build_peer() -> Result<PathBuf> {
    util::executable(&util::messages(
        util::cargo()
            .args([
                "build",
                "--release",
                "--locked",
                "--manifest-path=examples/peer/Cargo.toml",
                "--target-dir",
            ])
            .arg(util::cache()?.join("build/peer"))
            .env("PATH", tools::search_path()?)
            // llama-cpp-2 takes its CPU features from Rust's.
            .env("RUSTFLAGS", "-Ctarget-cpu=native"),
    )?)
}
