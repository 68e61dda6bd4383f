//! Cargo for another target, on a toolchain that may not have that target's standard library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::tree;

use crate::{debian, util};

pub const ARM: &str = "aarch64-unknown-linux-gnu";

pub struct Cross {
    target: &'static str,
    linker: &'static str,
    /// Ours, where the toolchain's lacks the target.
    sysroot: Option<PathBuf>,
}

impl Cross {
    /// Installs Debian's compiler for it, unless the machine has one.
    pub fn arm() -> Result<Self> {
        if which::which("aarch64-linux-gnu-g++").is_err() {
            debian::install_on_host(&["g++-aarch64-linux-gnu"])?;
        }
        Self::ensure(ARM, "aarch64-linux-gnu-gcc")
    }

    pub fn ensure(target: &'static str, linker: &'static str) -> Result<Self> {
        let has_target = std_dir(&util::sysroot()?, target).is_dir();
        let added = || {
            Command::new("rustup")
                .args(["target", "add", target])
                .output()
                .is_ok_and(|run| run.status.success())
        };

        let version = util::rust_version()?;
        let ours = util::cache()?.join(format!("lanes/sysroot-{version}"));
        let sysroot = if has_target {
            None
        } else if std_dir(&ours, target).is_dir() {
            Some(ours)
        } else if added() {
            None
        } else {
            build_std(&version, target, &std_dir(&ours, target))?;
            Some(ours)
        };
        Ok(Self {
            target,
            linker,
            sysroot,
        })
    }

    pub fn cargo(&self, arguments: &[&str]) -> Command {
        let setting = |name| {
            format!(
                "CARGO_TARGET_{}_{name}",
                self.target.to_uppercase().replace('-', "_")
            )
        };
        let mut cargo = util::cargo();
        cargo
            .args(arguments)
            .args(["--target", self.target])
            .env(setting("LINKER"), self.linker)
            .env("GGML_HIP", "off");
        if let Some(sysroot) = &self.sysroot {
            cargo.env(
                setting("RUSTFLAGS"),
                format!("--sysroot={}", sysroot.display()),
            );
        }
        cargo
    }
}

fn std_dir(sysroot: &Path, target: &str) -> PathBuf {
    sysroot.join("lib/rustlib").join(target).join("lib")
}

/// Compiles the standard library once, so that no later build needs `-Zbuild-std`.
fn build_std(version: &str, target: &str, to: &Path) -> Result<()> {
    eprintln!(
        "rustup cannot add {target}, so its standard library is compiled from conda-forge's rust-src"
    );
    let work = util::cache()?.join("lanes/std.part");
    tree::remove(&work)?;
    util::conda(&work.join("conda"), &format!("rust-src={version}"))
    .with_context(|| format!("no standard library for {target}\nfix: run `rustup target add {target}`, or install micromamba"))?;

    tree::write(
        &work.join("Cargo.toml"),
        "[package]\nname = \"empty\"\nedition = \"2024\"\n[workspace]\n",
    )?;
    tree::write(&work.join("src/lib.rs"), "")?;
    util::run(
        util::cargo()
            .current_dir(&work)
            .args([
                "build",
                "--release",
                "-Zbuild-std=std,panic_abort,test",
                "--target-dir=.",
                "--target",
                target,
            ])
            .env("RUSTC_BOOTSTRAP", "1")
            .env(
                "__CARGO_TESTS_ONLY_SRC_ROOT",
                work.join("conda/lib/rustlib/src/rust/library"),
            ),
    )?;
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::rename(work.join(target).join("release/deps"), to)?;
    Ok(tree::remove(&work)?)
}
