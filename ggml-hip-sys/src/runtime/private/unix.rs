//! By owners and modes. `windows.rs` has the same functions.

use std::ffi::CString;
use std::fs::{self, DirBuilder};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use ggml_hip_layout::Diagnostic;
use ggml_hip_layout::error::{cannot_read, cannot_write};

/// What [`check`] asks of a folder.
pub const RULE: &str = "no other user can write to, or to a folder above it";

const ROOT: u32 = 0;
const STICKY: u32 = 0o1000;
const GROUP_WRITES: u32 = 0o020;
const ALL_WRITE: u32 = 0o002;
const OTHERS_ENTER: u32 = 0o011;

fn user() -> u32 {
    // SAFETY: the call takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn temp_folder() -> PathBuf {
    std::env::temp_dir().join(format!("llama-hip-{}", user()))
}

/// Makes a folder, and any that it lacks above it, and returns what [`check`] does.
pub fn create(dir: &Path) -> Result<PathBuf, Diagnostic> {
    // Under sudo, root would leave a folder in a user's home that the user cannot enter.
    if let Some(above) = dir.ancestors().find(|above| above.exists()) {
        check_way(above, true)?;
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.map_err(cannot_write(dir))?;
    check(dir)
}

/// The real path, if only this user and root can change what it leads to.
pub fn check(path: &Path) -> Result<PathBuf, Diagnostic> {
    check_way(path, false)
}

fn check_way(path: &Path, leads_further: bool) -> Result<PathBuf, Diagnostic> {
    let real = path.canonicalize().map_err(cannot_read(path))?;
    let steps = Vec::from_iter(real.ancestors());
    // In a user namespace root's folders show another owner, which is that of `/`.
    let mut system = None;
    let mut is_closed = false;
    for &step in steps.iter().rev() {
        let found = fs::symlink_metadata(step).map_err(cannot_read(step))?;
        let (owner, mode) = (found.uid(), found.mode());
        let refuse = |why| Err(Diagnostic::new(format!("{} {why}", step.display()), RULE));
        if ![user(), ROOT, *system.get_or_insert(owner)].contains(&owner) {
            return refuse("belongs to another user");
        }
        // Many systems give each user a group, and let it write. That is safe below a closed folder.
        if mode & ALL_WRITE != 0 || mode & GROUP_WRITES != 0 && !is_closed {
            // In one like /tmp, others can add entries, but cannot replace ours.
            if mode & STICKY == 0 || step == real && !leads_further {
                return refuse("can be written by other users");
            }
            system = Some(ROOT);
        }
        is_closed |= mode & OTHERS_ENTER == 0;
    }
    Ok(real)
}

/// Refuses a folder on a file system that is mounted `noexec`.
pub fn check_runnable(dir: &Path) -> Result<(), Diagnostic> {
    let path = CString::new(dir.as_os_str().as_bytes()).unwrap_or_default();
    let mut found = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path ends in a zero, and the call fills `found` if it succeeds.
    let is_refused = unsafe {
        libc::statvfs(path.as_ptr(), found.as_mut_ptr()) == 0
            && found.assume_init().f_flag & libc::ST_NOEXEC != 0
    };
    if is_refused {
        let cause = format!("{} is on a file system mounted noexec", dir.display());
        return Err(Diagnostic::new(cause, "choose another folder"));
    }
    Ok(())
}

/// Whether a user who cannot replace `program` could have put `file` beside it, as in /tmp.
pub fn may_be_planted(file: &Path, program: &Path) -> bool {
    let folder = file.parent().unwrap_or(file);
    let [Ok(folder), Ok(file), Ok(program)] = [folder, file, program].map(fs::symlink_metadata)
    else {
        return true;
    };
    let is_shared = folder.mode() & (GROUP_WRITES | ALL_WRITE) != 0;
    is_shared && (folder.mode() & STICKY != 0 || ![program.uid(), ROOT].contains(&file.uid()))
}
