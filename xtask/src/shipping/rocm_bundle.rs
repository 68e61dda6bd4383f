//! A bundle made from Debian's ROCm, and run in a root that has no ROCm.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    COMPLETE, bundle_with, check_reference, cli, executable, megabytes, place_model, sizes,
};
use crate::debian::Root;
use crate::module::Module;
use crate::rocm_host::RocmHost;
use crate::{tools, util};

const RUNTIME: [&str; 4] = [
    "libggml-hip",
    "libamdhip64",
    "libhsa-runtime64",
    "libamd_comgr",
];
const BLAS: [&str; 2] = ["libhipblas", "librocblas"];
/// One that Debian's rocBLAS has kernels for.
const ROCBLAS_TARGET: &str = "gfx1100";
const BUILTIN_TARGET: &str = "gfx1103";
const LARGEST_BUILTIN_MEGABYTES: u64 = 400;

/// Bundle a build with Debian's ROCm, and run it in a root that has none (needs root).
#[derive(Debug, clap::Args)]
pub struct Args {
    blas: Blas,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Blas {
    Builtin,
    Rocblas,
}

/// A bundle's files, with their sizes.
type Files = [(String, u64)];

pub fn run(args: Args) -> Result<()> {
    tools::ensure()?;
    let scratch = util::scratch("bundle")?;
    let (folder, model) = (scratch.join("moved here"), scratch.join("model.gguf"));
    place_model(&model)?;

    let host = RocmHost::debian()?;
    let (target, blas, options) = match args.blas {
        Blas::Builtin => (BUILTIN_TARGET, "builtin", ""),
        // Flash attention is half of the build's cost, and has no bearing on what is bundled.
        Blas::Rocblas => (ROCBLAS_TARGET, "rocblas", "-DGGML_CUDA_FA=OFF"),
    };
    let mut cargo = host.cargo(target);
    cargo
        .args(COMPLETE)
        .envs([("GGML_HIP_BLAS", blas), ("GGML_CMAKE_ARGS", options)]);
    bundle_with(host.command(cli()?), &executable(&mut cargo)?, &folder)?;

    let bare = Root::ensure("bare", "testing", &[])?.share(&scratch);
    let complete = |variables: &[&str]| {
        let mut command = bare.command("env");
        command.arg("--ignore-environment").args(variables);
        command.arg(folder.join("bin/complete")).arg(&model);
        command
    };
    check_reference(usize::MAX, || complete(&[]))?;
    let mut logged = complete(&["LD_DEBUG=libs"]);
    logged.args(["Hello", "1"]);

    let report: Value = serde_json::from_slice(&std::fs::read(folder.join("BUILD_INFO.json"))?)?;
    let files = sizes(&folder)?;
    match args.blas {
        Blas::Builtin => {
            check_loaded(logged, &folder, &RUNTIME)?;
            check_builtin(&folder, &files)?;
        }
        Blas::Rocblas => {
            check_loaded(logged, &folder, &[&RUNTIME[..], &BLAS].concat())?;
            check_rocblas(&host, &files)?;
        }
    }
    let glibc = report["needs"]["versions"]["glibc"].as_str();
    eprintln!(
        "ok: ROCm came from the bundle, which needs glibc {} and is {} MB",
        glibc.context("the report names no glibc")?,
        megabytes(&files)
    );
    Ok(())
}

/// Goes by glibc's own account of what it loaded.
fn check_loaded(mut logged: Command, folder: &Path, libraries: &[&str]) -> Result<()> {
    let log = logged.output()?.stderr;
    let log = String::from_utf8_lossy(&log);
    let loaded = log
        .lines()
        .filter_map(|line| Some(line.split_once("calling init: ")?.1));
    for name in libraries {
        let copies: Vec<_> = loaded.clone().filter(|path| path.contains(name)).collect();
        ensure!(
            matches!(copies[..], [only] if Path::new(only).starts_with(folder)),
            "{name} was loaded from {copies:?}"
        );
    }
    Ok(())
}

fn check_builtin(folder: &Path, files: &Files) -> Result<()> {
    let imports = Module::read(&folder.join("bin/libggml-hip.so"))?.imported_symbols;
    let blas: Vec<_> = (files.iter().map(|(path, _)| path.as_str()))
        .chain(imports.iter().map(String::as_str))
        .filter(|name| name.to_lowercase().contains("blas"))
        .collect();
    ensure!(blas.is_empty(), "the bundle holds or imports {blas:?}");
    ensure!(
        megabytes(files) < LARGEST_BUILTIN_MEGABYTES,
        "the bundle is {} MB",
        megabytes(files)
    );
    eprintln!("ok: it holds no BLAS library, and its module imports no BLAS function");
    Ok(())
}

fn check_rocblas(host: &RocmHost, files: &Files) -> Result<()> {
    let kernels: Vec<_> = files
        .iter()
        .filter(|(path, _)| path.contains("gfx"))
        .collect();
    ensure!(
        !kernels.is_empty(),
        "the bundle holds no kernels for {ROCBLAS_TARGET}"
    );
    ensure!(
        kernels
            .iter()
            .all(|(path, _)| path.contains(ROCBLAS_TARGET)),
        "the bundle holds other targets' kernels"
    );

    let du = ["-c", "du -sbL /usr/lib/*/rocblas | cut -f1"];
    let mut unpruned = files.to_vec();
    unpruned.retain(|(path, _)| !path.starts_with("lib/rocblas/"));
    unpruned.push((
        "lib/rocblas".to_owned(),
        util::output(host.command("sh").args(du))?.parse()?,
    ));
    eprintln!(
        "ok: it holds {ROCBLAS_TARGET}'s kernels alone; with every target's it would be {} MB",
        megabytes(&unpruned)
    );
    Ok(())
}
