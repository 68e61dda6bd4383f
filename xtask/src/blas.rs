//! Compiles the built-in BLAS for each kind of AMD GPU, and checks it on this machine's, if there is one.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rocm_locate::Host;

use crate::module::Module;
use crate::rocm_host::RocmHost;
use crate::util;

/// RDNA2, 3, 3.5 and 4, and CDNA2 for wave64.
const TARGETS: [&str; 5] = ["gfx1031", "gfx1103", "gfx1151", "gfx1201", "gfx90a"];

pub fn run() -> Result<()> {
    let host = RocmHost::find()?;
    let own = Host::current().gpus().default_targets();
    let targets = (TARGETS.map(str::to_owned).into_iter())
        .chain(own.iter().map(ToString::to_string))
        .collect();
    let check = build_check(&host, &targets)?;
    if own.is_empty() {
        eprintln!("skipped: running it, as this machine has no AMD GPU");
        return Ok(());
    }
    util::run(host.command(check).args(["12", "300"]))
}

/// Builds the program that compares the built-in BLAS with float64.
pub fn build_check(host: &RocmHost, targets: &BTreeSet<String>) -> Result<PathBuf> {
    let folder = util::scratch("blas")?;
    let list = Vec::from_iter(targets.iter().cloned()).join(";");
    util::run(
        host.cmake()?
            .args(["-GNinja", "--log-level=ERROR", "-DCMAKE_BUILD_TYPE=Release"])
            .arg(format!(
                "-DCMAKE_HIP_COMPILER={}",
                host.compiler()?.display()
            ))
            .arg(format!("-DCMAKE_HIP_ARCHITECTURES={list}"))
            .arg("-S")
            .arg(util::workspace().join("tests/blas"))
            .arg("-B")
            .arg(&folder),
    )?;
    util::run(host.cmake()?.arg("--build").arg(&folder))?;
    let check = folder.join("check");
    let built = Module::read(&check)?.targets;
    ensure!(
        built == *targets,
        "asked for {targets:?}, but got {built:?}"
    );
    eprintln!("ok: the built-in BLAS compiles for {list}");
    Ok(check)
}
