//! By the user's profile, which Windows closes to other users. A folder that is made elsewhere, such as
//! `C:\cache`, is open to all who can sign in. `unix.rs` has the same functions.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ggml_hip_layout::Diagnostic;
use ggml_hip_layout::error::{cannot_read, cannot_write};

/// What [`check`] asks of a folder.
pub const RULE: &str = "lies in your profile, where no other user can write";

pub fn temp_folder() -> PathBuf {
    env::temp_dir().join("llama-hip")
}

/// Makes a folder, and any that it lacks above it, and returns what [`check`] does.
pub fn create(dir: &Path) -> Result<PathBuf, Diagnostic> {
    if let Some(above) = dir.ancestors().find(|above| above.exists()) {
        check(above)?;
    }
    fs::create_dir_all(dir).map_err(cannot_write(dir))?;
    check(dir)
}

/// The full path, if it really lies in the user's profile.
pub fn check(path: &Path) -> Result<PathBuf, Diagnostic> {
    let real = path.canonicalize().map_err(cannot_read(path))?;
    let own = [
        env::var_os("LOCALAPPDATA").map(PathBuf::from),
        env::home_dir(),
    ];
    let mut own = own.iter().flatten().flat_map(fs::canonicalize);
    if !own.any(|folder| real.starts_with(folder)) {
        let cause = format!("{} is outside your profile", path.display());
        return Err(Diagnostic::new(cause, RULE));
    }
    // Not the real path, whose `\\?\` some libraries cannot read.
    std::path::absolute(path).map_err(cannot_read(path))
}

/// Windows has no `noexec`. A policy that forbids a folder shows when a library is loaded.
pub fn check_runnable(_: &Path) -> Result<(), Diagnostic> {
    Ok(())
}

/// Windows itself takes a program's DLLs from beside it first, so that folder is trusted already.
pub fn may_be_planted(_file: &Path, _program: &Path) -> bool {
    false
}
