//! Builds the programs that are compared.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::tree;
use serde_json::Value;

use super::args::Args;
use crate::{tools, util, vendor};

pub struct Programs {
    pub bench: PathBuf,
    pub server: PathBuf,
    pub llama_bench: PathBuf,
    pub batched_bench: PathBuf,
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
            peer: program(folder, "peer"),
            gpu_module: None,
        }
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
        let upstream = Self::in_folder(&build_upstream(&libraries)?);
        Ok(Self {
            llama_bench: upstream.llama_bench,
            batched_bench: upstream.batched_bench,
            peer: if args.peer {
                build_peer()?
            } else {
                PathBuf::new()
            },
            gpu_module: ["libggml-hip.so", "ggml-hip.dll"]
                .iter()
                .map(|name| libraries.join(name))
                .find(|module| module.exists()),
            ..Self::in_folder(
                executable
                    .parent()
                    .context("the executable has no folder")?,
            )
        })
    }
}

/// Upstream's tools, through our CMake project with the options that our core was built with.
fn build_upstream(libraries: &Path) -> Result<PathBuf> {
    let manifest: Value = serde_json::from_slice(&fs::read(libraries.join("llama-hip.json"))?)?;
    let flags = manifest["flags"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let (cache, path) = (util::cache()?, tools::search_path()?);
    let folder = cache.join("build/compare");
    // Another checkout may have configured this folder. Its objects still serve.
    tree::remove(&folder.join("CMakeCache.txt"))?;
    let cmake = || {
        let mut cmake = Command::new("cmake");
        cmake
            .env("PATH", &path)
            .env("CCACHE_BASEDIR", &cache)
            .stdout(std::io::stderr());
        cmake
    };
    util::run(
        cmake()
            .args(["-GNinja", "--log-level=ERROR", "-S"])
            .arg(util::workspace().join("ggml-hip-sys/cmake"))
            .arg("-B")
            .arg(&folder)
            .arg(format!("-DLLAMA_CPP_SRC={}", vendor::whole()?.display()))
            .args(
                flags.filter(|flag| flag.starts_with("-DGGML_") && !flag.starts_with("-DGGML_HIP")),
            )
            .args([
                "-DCMAKE_BUILD_TYPE=Release",
                "-DGGML_CCACHE=ON",
                "-DLLAMA_OPENSSL=OFF",
            ])
            .args(["-DLLAMA_BUILD_COMMON=ON", "-DLLAMA_BUILD_TOOLS=ON"]),
    )?;
    let jobs = std::thread::available_parallelism()?;
    util::run(
        cmake()
            .arg("--build")
            .arg(&folder)
            .arg(format!("-j{jobs}"))
            .args(["--target", "llama-bench", "llama-batched-bench"]),
    )?;
    Ok(folder.join("bin"))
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
