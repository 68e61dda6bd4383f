//! Lints the Windows code from any system. Nothing is linked, so only Rust's standard library is needed.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::tree;

use crate::util;

const TARGET: &str = "x86_64-pc-windows-msvc";

pub fn run() -> Result<()> {
    let mut cargo = util::cargo();
    if let Some(sysroot) = other_sysroot()? {
        cargo.env(
            "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS",
            format!("--sysroot={}", sysroot.display()),
        );
    }
    cargo.args([
        "clippy",
        "--workspace",
        "--all-targets",
        "--target",
        TARGET,
        "--",
        "--deny=warnings",
    ]);
    util::run(cargo.env("GGML_HIP", "off"))
}

/// A sysroot from conda-forge, where the toolchain lacks the target and rustup cannot add it.
fn other_sysroot() -> Result<Option<PathBuf>> {
    let has_target = |sysroot: &Path| {
        sysroot
            .join("lib/rustlib")
            .join(TARGET)
            .join("lib")
            .is_dir()
    };
    if has_target(&util::sysroot()?) {
        return Ok(None);
    }
    let version = util::rust_version()?;
    let ours = util::cache()?.join(format!("lanes/msvc-{version}"));
    if !has_target(&ours) {
        let added = Command::new("rustup")
            .args(["target", "add", TARGET])
            .output();
        if added.is_ok_and(|added| added.status.success()) {
            return Ok(None);
        }
        tree::remove(&ours)?;
        util::conda(&ours, &format!("rust-std-{TARGET}={version}")).with_context(|| {
            format!("there is no standard library for {TARGET}, from rustup or from micromamba")
        })?;
    }
    Ok(Some(ours))
}
