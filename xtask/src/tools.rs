//! Installs CMake and Ninja from their makers' wheels, into the folder that the build script searches last.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::tools::{Finder, OLDEST_CMAKE};
use ggml_hip_build::tree;

use crate::util;

pub fn ensure() -> Result<()> {
    let env = Env::current();
    let cache = Cache::locate(&env)?;
    let _lock = cache.lock("tools", || {})?;
    let finder = Finder::new(&env, &cache, []);
    if finder.cmake().is_err() {
        install(&cache.tools(), "cmake", &format!(">={OLDEST_CMAKE}"))?;
    }
    if finder.ninja().is_err() {
        install(&cache.tools(), "ninja", "")?;
    }
    Ok(())
}

/// `PATH`, and then the tools that `ensure` installed.
pub fn search_path() -> Result<OsString> {
    let env = Env::current();
    let private = Cache::locate(&env)?.tool_programs();
    Ok(std::env::join_paths(
        env.folders("PATH").into_iter().chain(private),
    )?)
}

fn install(tools: &Path, name: &str, versions: &str) -> Result<()> {
    let (folder, aside) = (tools.join(name), tools.join(format!("{name}.part")));
    eprintln!(
        "No usable {name} was found. Installing its wheel from PyPI into {}",
        folder.display()
    );
    pip_install(&aside, &[&format!("{name}{versions}")])?;
    tree::remove(&folder)?;
    fs::rename(&aside, &folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Unpacks wheels into `folder`, in place of what it held.
pub fn pip_install(folder: &Path, arguments: &[&str]) -> Result<()> {
    tree::remove(folder)?;
    let tools = Cache::locate(&Env::current())?.tools();
    util::run(
        Command::new(python_with_pip(&tools)?)
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--only-binary=:all:",
                "--target",
            ])
            .arg(folder)
            .args(arguments)
            // Neither setting suits a private folder, and pip refuses the first with --target.
            .envs([
                ("PIP_USER", "0"),
                ("PIP_REQUIRE_VIRTUALENV", "0"),
                ("PIP_ROOT_USER_ACTION", "ignore"),
            ]),
    )
}

fn python_with_pip(tools: &Path) -> Result<PathBuf> {
    let works =
        |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    let pythons = ["python3", "python", "py"];
    let has_pip = |python: &&str| works(Command::new(python).args(["-m", "pip", "--version"]));
    if let Some(python) = pythons.into_iter().find(has_pip) {
        return Ok(python.into());
    }
    let venv = tools.join("venv");
    pythons
        .into_iter()
        .find(|python| works(Command::new(python).args(["-m", "venv"]).arg(&venv)))
        .map(|_| venv.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }))
        .context(
            "CMake or Ninja is missing, and no Python with pip was found to install it\n\
             fix: install pip, or CMake and Ninja themselves (on Debian: sudo apt install cmake ninja-build)",
        )
}
