//! A bundle made from Debian's ROCm, and run in a root that has no ROCm.

use std::collections::BTreeSet;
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
/// Flash attention is half of the build's cost, and has no bearing on what is bundled.
const QUICKER: &str = "-DGGML_CUDA_FA=OFF";
const LARGEST_BUILTIN_MEGABYTES: u64 = 400;

/// Bundle a build with Debian's ROCm, and run it in a root that has none (needs root).
#[derive(Debug, clap::Args)]
pub struct Args {
    kind: Kind,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// For gfx1103, with the built-in BLAS.
    Builtin,
    /// For gfx1100, with rocBLAS.
    Rocblas,
    /// For gfx1103 and gfx1201, with Debian experimental's ROCm 7 and whichever BLAS that calls for.
    Rocm7,
}

/// A bundle's files, with their sizes.
type Files = [(String, u64)];

pub fn run(args: Args) -> Result<()> {
    tools::ensure()?;
    let scratch = util::scratch("bundle")?;
    let (folder, model) = (scratch.join("moved here"), scratch.join("model.gguf"));
    place_model(&model)?;

    let (host, bare) = match args.kind {
        Kind::Builtin | Kind::Rocblas => {
            (RocmHost::debian()?, Root::ensure("bare", "testing", &[])?)
        }
        Kind::Rocm7 => (
            RocmHost::debian_rocm_7()?,
            Root::ensure("bare7", "unstable", &[])?,
        ),
    };
    let (targets, blas, options) = match args.kind {
        Kind::Builtin => (&["gfx1103"][..], "builtin", ""),
        Kind::Rocblas => (&["gfx1100"][..], "rocblas", QUICKER),
        Kind::Rocm7 => (&["gfx1103", "gfx1201"][..], "auto", QUICKER),
    };
    let mut cargo = host.cargo(&targets.join(","));
    cargo
        .args(COMPLETE)
        .envs([("GGML_HIP_BLAS", blas), ("GGML_CMAKE_ARGS", options)]);
    bundle_with(host.command(cli()?), &executable(&mut cargo)?, &folder)?;
    let module = Module::read(&folder.join("bin/libggml-hip.so"))?;
    ensure!(
        module.targets.iter().eq(targets),
        "the module has code for {:?}",
        module.targets
    );

    let bare = bare.share(&scratch);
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
    let holds = |name| files.iter().any(|(path, _)| path.contains(name));
    let has_rocblas = match args.kind {
        Kind::Builtin => false,
        Kind::Rocblas => true,
        Kind::Rocm7 => {
            ensure!(holds("libamdhip64.so.7"), "the bundle has no HIP 7");
            holds("librocblas")
        }
    };
    if has_rocblas {
        check_loaded(logged, &folder, &[&RUNTIME[..], &BLAS].concat())?;
        check_rocblas(&host, &files, targets)?;
    } else {
        check_loaded(logged, &folder, &RUNTIME)?;
        check_builtin(&module, &files)?;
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

fn check_builtin(module: &Module, files: &Files) -> Result<()> {
    let blas: Vec<_> = (files.iter().map(|(path, _)| path.as_str()))
        .chain(module.imported_symbols.iter().map(String::as_str))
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

fn check_rocblas(host: &RocmHost, files: &Files, targets: &[&str]) -> Result<()> {
    let kernels = files
        .iter()
        .map(|(path, _)| path)
        .filter(|path| path.contains("gfx"));
    let owners = BTreeSet::from_iter(
        kernels.map(|path| targets.iter().find(|target| path.contains(**target))),
    );
    ensure!(
        owners.iter().copied().eq(targets.iter().map(Some)),
        "the bundle holds kernels for {owners:?}, where `None` is any other target"
    );

    let du = ["-c", "du -sbL /usr/lib/*/rocblas | cut -f1"];
    let mut unpruned = files.to_vec();
    unpruned.retain(|(path, _)| !path.starts_with("lib/rocblas/"));
    unpruned.push((
        "lib/rocblas".to_owned(),
        util::output(host.command("sh").args(du))?.parse()?,
    ));
    eprintln!(
        "ok: it holds the kernels of {targets:?} alone; with every target's it would be {} MB",
        megabytes(&unpruned)
    );
    Ok(())
}
