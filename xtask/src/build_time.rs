//! Builds from nothing, our way and upstream's. docs/performance.md has the method.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rocm_locate::Gfx;

use crate::module::Module;
use crate::rocm_host::RocmHost;
use crate::script::tree;
use crate::{util, vendor};

/// Linux reports times to programs in hundredths of a second, whatever its own clock.
const TICKS_A_MINUTE: f64 = 6000.0;
const MODULE: &str = "libggml-hip.so";

/// Measure a cold build's CPU time and the module's size beside upstream's CMake recipe (two CPU-hours).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The GPU to build for.
    #[arg(long, default_value = "gfx1103")]
    target: Gfx,
}

struct Side {
    core_minutes: f64,
    module_minutes: f64,
    module: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let host = RocmHost::find()?;
    let folder = util::cache()?.join("build-time");
    tree::remove(&folder)?;
    let ours = build_ours(&host, &args.target, &folder.join("ours"))?;
    let upstream = build_upstream(&host, &args.target, &folder.join("upstream"))?;

    let (our_module, their_module) = (Module::read(&ours.module)?, Module::read(&upstream.module)?);
    let megabytes = |module: &Module| module.bytes as f64 / 1e6;
    println!(
        "| {} | llama-hip | Upstream | Ratio |\n|---|---:|---:|---:|",
        args.target
    );
    for (what, ours, theirs) in [
        (
            "HIP module, CPU-minutes",
            ours.module_minutes,
            upstream.module_minutes,
        ),
        (
            "core, CPU-minutes",
            ours.core_minutes,
            upstream.core_minutes,
        ),
        (
            "HIP module, MB",
            megabytes(&our_module),
            megabytes(&their_module),
        ),
    ] {
        println!(
            "| {what} | {ours:.1} | {theirs:.1} | {:.2} |",
            ours / theirs
        );
    }
    compare_kernels(&our_module, &their_module)
}

fn build_ours(host: &RocmHost, target: &Gfx, folder: &Path) -> Result<Side> {
    // The build takes the first compiler cache on PATH, and `env` caches nothing.
    fs::create_dir_all(folder)?;
    util::run(
        Command::new("ln")
            .args(["-s", "/usr/bin/env"])
            .arg(folder.join("ccache")),
    )?;
    let check = |variable, value| {
        let mut cargo = host.cargo(target.as_str());
        cargo
            .args(["check", "--package=ggml-hip-sys"])
            .env(variable, value);
        cargo.env("FIRST", folder).env("LLAMA_HIP_CACHE", folder);
        cargo
    };
    // This compiles the Rust side, and nothing native.
    util::run(&mut check("DOCS_RS", "1"))?;
    Ok(Side {
        core_minutes: cpu_minutes("our core", &mut [check("GGML_HIP", "off")])?,
        module_minutes: cpu_minutes("our module", &mut [check("GGML_HIP", "on")])?,
        module: util::library_dir(&util::messages(&mut check("GGML_HIP", "on"))?)?.join(MODULE),
    })
}

fn build_upstream(host: &RocmHost, target: &Gfx, folder: &Path) -> Result<Side> {
    let build = |part: &str, options: &[String], goal: &str| {
        let (mut configure, mut compile) = (host.cmake()?, host.cmake()?);
        configure
            .args(["-GNinja", "--log-level=ERROR", "-S"])
            .arg(vendor::pinned()?)
            .arg("-B")
            .arg(folder.join(part))
            .args([
                "-DCMAKE_BUILD_TYPE=Release",
                "-DGGML_CCACHE=OFF",
                "-DLLAMA_OPENSSL=OFF",
            ])
            // The pinned tree comes without these.
            .args(
                ["TESTS", "EXAMPLES", "TOOLS", "APP"]
                    .map(|what| format!("-DLLAMA_BUILD_{what}=OFF")),
            )
            .args(options);
        let jobs = std::thread::available_parallelism()?;
        compile.arg("--build").arg(folder.join(part));
        compile.args([&format!("-j{jobs}"), "--target", goal]);
        cpu_minutes(&format!("upstream's {part}"), &mut [configure, compile])
    };
    let hip = [
        "-DGGML_HIP=ON".to_owned(),
        format!("-DGPU_TARGETS={target}"),
        format!("-DCMAKE_HIP_COMPILER={}", host.compiler()?.display()),
    ];
    Ok(Side {
        module_minutes: build("module", &hip, "ggml-hip")?,
        core_minutes: build("core", &[], "llama-common")?,
        module: folder.join("module/bin").join(MODULE),
    })
}

/// Runs the commands, and returns the user and system time of all the processes that they start.
fn cpu_minutes(what: &str, commands: &mut [Command]) -> Result<f64> {
    eprintln!("Building {what}");
    let before = ticks_of_children()?;
    commands.iter_mut().try_for_each(util::run)?;
    let minutes = (ticks_of_children()? - before) / TICKS_A_MINUTE;
    eprintln!("{what} took {minutes:.2} CPU-minutes");
    Ok(minutes)
}

fn ticks_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat
        .rsplit_once(") ")
        .context("/proc/self/stat has no name")?;
    // cutime and cstime, the 16th and 17th fields.
    let times = fields.split(' ').skip(13).take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<_, _>>()?)
}

fn compare_kernels(ours: &Module, upstream: &Module) -> Result<()> {
    let missing: Vec<_> = (upstream.kernels.keys())
        .filter(|name| !ours.kernels.contains_key(*name))
        .collect();
    ensure!(missing.is_empty(), "our module lacks {missing:?}");
    let same = (upstream.kernels.iter()).filter(|(name, length)| ours.kernels[*name] == **length);
    println!(
        "\nOur module has all of upstream's {} kernels, {} of them with code of the same length, and {} more.",
        upstream.kernels.len(),
        same.count(),
        ours.kernels.len() - upstream.kernels.len()
    );
    Ok(())
}
