//! Wine in a Debian root, and Cargo for the programs that run there.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cross::Cross;
use crate::debian::{self, Root};
use crate::{tools, util};

pub const COMPILER: &str = "x86_64-w64-mingw32-gcc-posix";
/// Wine's prefix, inside the root.
const PREFIX: &str = "/wine";
pub const DRIVE_C: &str = "/wine/drive_c";

pub fn cross() -> Result<Cross> {
    tools::ensure()?;
    debian::install_on_host(&["g++-mingw-w64-x86-64-posix"])?;
    Cross::ensure("x86_64-pc-windows-gnu", COMPILER)
}

/// It has `packages` too, and sees the workspace but not the cache.
pub fn root(packages: &[&str]) -> Result<Root> {
    let packages = [&["wine", "wine64"], packages].concat();
    // Debian 12's Wine is too old for Rust's standard library.
    let root = Root::ensure("wine", "trixie", &packages)?.share(util::workspace());
    util::output(command(&root, "wineboot").arg("--init"))?;
    wait_for_server(&root)?;
    Ok(root)
}

/// The server opens the programs' files, and one that lingers sees no folder that is shared later.
pub fn wait_for_server(root: &Root) -> Result<()> {
    let mut server = root.command("wineserver");
    server.envs([("WINEPREFIX", PREFIX), ("XDG_RUNTIME_DIR", "/tmp")]);
    util::run(server.arg("--wait"))
}

pub fn command(root: &Root, program: impl AsRef<OsStr>) -> Command {
    let mut command = root.command("wine");
    command.arg(program).env("WINEPREFIX", PREFIX);
    command.envs([
        ("WINEDEBUG", "-all"),
        ("LC_ALL", "C.UTF-8"),
        ("XDG_RUNTIME_DIR", "/tmp"),
    ]);
    command
}

/// Where `C:` lies, seen from outside the root.
pub fn drive_c(root: &Root) -> PathBuf {
    root.path().join(DRIVE_C.trim_start_matches('/'))
}

/// A shared file's name for a Windows program.
pub fn path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}
