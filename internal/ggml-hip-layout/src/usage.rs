//! Who is using a folder `<cache>/<area>/<name>`, and when it was last used.
//!
//! Each has a file `<cache>/locks/<area>-<name>.use`. A user shares its lock and sets its date.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::file_name;

/// The areas whose folders a build makes again. Each is made from those after it.
pub const AREAS: [&str; 4] = [RUN, "lib", "build", "src"];
pub const RUN: &str = "run";
/// In a run-time folder: the names of the entries in `lib` that it was made from, a line each.
pub const MADE_FROM: &str = ".made-from";

/// Keeps `folder` from being pruned until the file is dropped. The folder need not exist yet.
pub fn hold(folder: &Path) -> io::Result<File> {
    let file = open(&lock_path(folder))?;
    file.lock_shared()?;
    file.set_modified(SystemTime::now())?;
    Ok(file)
}

/// Keeps every user out of `folder` until the files are dropped. `None` if it is in use.
pub fn claim(folder: &Path) -> io::Result<Option<Vec<File>>> {
    // A build's own lock outlasts a killed build script, for as long as its compilers do.
    let of_build = lock_path(folder).with_file_name(file_name(folder));
    let of_build = Some(of_build).filter(|lock| lock.is_file());
    let mut claimed = Vec::new();
    for path in [lock_path(folder)].into_iter().chain(of_build) {
        let is_new = !path.exists();
        let file = open(&path)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            result => result?,
        }
        if is_new {
            file.set_modified(SystemTime::UNIX_EPOCH)?;
        }
        claimed.push(file);
    }
    Ok(Some(claimed))
}

/// When `folder` was last held or, failing that, made.
pub fn last_use(folder: &Path) -> SystemTime {
    let date = |path: &Path| fs::metadata(path).and_then(|it| it.modified()).ok();
    let dates = date(&lock_path(folder)).max(date(folder));
    dates.unwrap_or(SystemTime::UNIX_EPOCH)
}

fn lock_path(folder: &Path) -> PathBuf {
    let area = folder.parent().unwrap_or(folder);
    let name = format!("{}-{}.use", file_name(area), file_name(folder));
    area.with_file_name("locks").join(name)
}

fn open(lock: &Path) -> io::Result<File> {
    fs::create_dir_all(lock.parent().unwrap_or(lock))?;
    let mut options = File::options();
    options.read(true).write(true).create(true).open(lock)
}
