//! A bundle made from Debian's ROCm, and run in a root that has no ROCm.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{COMPLETE, bundle_with, check_reference, cli, executable, place_model};
use crate::debian::Root;
use crate::{rocm, tools, util, vendor};

const TARGET: &str = "gfx1100";

pub fn run() -> Result<()> {
    tools::ensure()?;
    // Cargo then needs no network inside the root.
    vendor::pinned()?;
    util::run(util::cargo().args(["fetch", "--quiet"]))?;
    let scratch = util::scratch("bundle")?;
    let (folder, model) = (scratch.join("moved here"), scratch.join("model.gguf"));
    place_model(&model)?;

    let with_rocm = rocm::root()?;
    let mut cargo = with_rocm.command("cargo");
    cargo.args(COMPLETE).current_dir(util::workspace()).envs([
        ("CARGO_NET_OFFLINE", "true"),
        ("CARGO_TARGET_DIR", "target/rocm"),
        ("GGML_GPU_TARGETS", TARGET),
        // Flash attention is half of the build's cost, and has no bearing on what is bundled.
        ("GGML_CMAKE_ARGS", "-DGGML_CUDA_FA=OFF"),
    ]);
    bundle_with(with_rocm.command(cli()?), &executable(&mut cargo)?, &folder)?;

    let report: Value = serde_json::from_slice(&std::fs::read(folder.join("BUILD_INFO.json"))?)?;
    let glibc = report["needs"]["versions"]["glibc"]
        .as_str()
        .context("the report names no glibc")?;
    let files = report["files"]
        .as_array()
        .context("the report lists no files")?;
    let paths: Vec<_> = files
        .iter()
        .filter_map(|file| file["path"].as_str())
        .collect();
    let kernels: Vec<_> = paths.iter().filter(|path| path.contains("gfx")).collect();
    ensure!(
        !kernels.is_empty(),
        "the bundle holds no kernels for {TARGET}"
    );
    ensure!(
        kernels.iter().all(|path| path.contains(TARGET)),
        "the bundle holds other targets' kernels"
    );

    let bare = Root::ensure("bare", "testing", &[])?.share(&scratch);
    let complete = || {
        let mut command = bare.command("env");
        command.args(["--ignore-environment"]);
        command
    };
    check_reference(usize::MAX, || {
        let mut command = complete();
        command.arg(folder.join("bin/complete")).arg(&model);
        command
    })?;

    // glibc's own account of what it loaded.
    let log = complete()
        .arg("LD_DEBUG=libs")
        .arg(folder.join("bin/complete"))
        .arg(&model)
        .args(["Hello", "1"])
        .output()?;
    let log = String::from_utf8_lossy(&log.stderr);
    let loaded: Vec<_> = log
        .lines()
        .filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)))
        .collect();
    for name in [
        "libggml-hip",
        "libamdhip64",
        "libhsa-runtime64",
        "libamd_comgr",
        "libhipblas",
        "librocblas",
    ] {
        let copies: Vec<_> = loaded
            .iter()
            .filter(|path| path.to_string_lossy().contains(name))
            .collect();
        ensure!(
            matches!(copies[..], [only] if only.starts_with(&folder)),
            "{name} was loaded from {copies:?}"
        );
    }

    let megabytes = |size: u64| size / 1_000_000;
    let size = |keep: fn(&str) -> bool| -> u64 {
        let kept = files
            .iter()
            .filter(|file| file["path"].as_str().is_some_and(keep));
        kept.filter_map(|file| file["size"].as_u64()).sum()
    };
    let all_kernels = util::output(
        with_rocm
            .command("sh")
            .args(["-c", "du -sbL /usr/lib/*/rocblas | cut -f1"]),
    )?;
    let (pruned, whole) = (
        size(|_| true),
        size(|path| !path.starts_with("lib/rocblas/")) + all_kernels.parse::<u64>()?,
    );
    eprintln!(
        "ok: ROCm came from the bundle, which needs glibc {glibc} and is {} MB; with every target's kernels it is {} MB",
        megabytes(pruned),
        megabytes(whole)
    );
    Ok(())
}
