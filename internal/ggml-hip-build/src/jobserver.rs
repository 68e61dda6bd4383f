//! Has each native compile take a token from Cargo's jobserver, as each `rustc` does.
//!
//! Ninja is no client of it before 1.13, and then only of a FIFO. So CMake puts a launcher before
//! every compiler: this same program, which knows its task by its first argument.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use ggml_hip_layout::files;
use jobserver::Acquired;
pub use jobserver::Client;

use crate::error::{IoContext, Result, was_stopped};
use crate::plan::cmake_path;
use crate::tree;

/// Names the jobserver to a child process.
pub const VARIABLE: &str = "CARGO_MAKEFLAGS";
const LAUNCH: &str = "--with-job-token";
/// Beside the launcher: the folder of its [`Receipt`]s.
const RECEIPTS: &str = "tokens";
const RECOVER_EVERY: Duration = Duration::from_millis(250);
/// How long a failed build waits to get its own token back.
const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// The jobserver that this process was given.
///
/// # Safety
/// No file may have been opened yet: it could have the number of a pipe that was not inherited.
#[allow(
    unsafe_code,
    reason = "the jobserver is a pair of inherited descriptors"
)]
pub unsafe fn inherited() -> Option<Client> {
    // Without Cargo's variable, the library would go on to make's.
    std::env::var_os(VARIABLE)?;
    // SAFETY: passed on to the caller.
    unsafe { Client::from_env_ext(true) }.client.ok()
}

/// Puts this program into a build folder, and returns the start of a launcher's command. Its name
/// is fixed, since Ninja would compile everything again for another project's command line.
pub fn install_launcher(folder: &Path) -> Result<[String; 2]> {
    let launcher = folder.join(format!("launcher{EXE_SUFFIX}"));
    files::link(
        &std::env::current_exe().cannot("create", &launcher)?,
        &launcher,
    )?;
    Ok([cmake_path(&launcher)?, LAUNCH.to_owned()])
}

/// If this process is a launcher, runs the command in its arguments while it holds a token.
pub fn launch(jobserver: Option<&Client>) -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    let receipts = PathBuf::from(arguments.next()?).with_file_name(RECEIPTS);
    arguments.next().filter(|first| first == LAUNCH)?;
    let program: OsString = arguments.next().unwrap_or_default();
    // If the jobserver has gone, Ninja's own limit still holds.
    let _token = jobserver.map(|jobserver| acquire(jobserver, &receipts));
    let status = Command::new(&program)
        .args(arguments)
        .env_remove(VARIABLE)
        .status();
    // The log must say what a shell would have said.
    match status.map(|status| (status.code(), status)) {
        Ok((None, status)) if status.to_string().contains("SIGKILL") => {
            eprintln!("{}: Killed", program.display())
        }
        Ok((_, status)) if was_stopped(status) => {
            eprintln!("{} was stopped, with {status}", program.display())
        }
        Ok((Some(code), _)) => {
            return Some(u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from));
        }
        Ok((None, status)) => eprintln!("error: {} ended with {status}", program.display()),
        Err(error) => eprintln!("error: cannot run {}: {error}", program.display()),
    }
    Some(ExitCode::FAILURE)
}

/// A launcher's locked file, whose length is the number of tokens that it holds. A killed launcher
/// gives none back, but the system frees its lock, which is how [`recovering_tokens`] finds them.
struct Receipt {
    path: PathBuf,
    file: File,
}

impl Receipt {
    fn new(folder: &Path) -> io::Result<Self> {
        let path = folder.join(RandomState::new().hash_one(std::process::id()).to_string());
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self { path, file })
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
        let _ = fs::remove_file(&self.path);
    }
}

/// The receipt comes first, and so is dropped before the token goes back.
fn acquire(jobserver: &Client, receipts: &Path) -> io::Result<(Option<Receipt>, Acquired)> {
    let receipt = Receipt::new(receipts).ok();
    let token = jobserver.acquire()?;
    Ok((receipt.filter(|it| it.file.set_len(1).is_ok()), token))
}

/// Runs `work`, which starts the launcher in `folder`, and meanwhile puts back the tokens of launchers
/// that die: others may be waiting for those. Also returns how many there were.
pub fn recovering_tokens<T>(
    jobserver: Option<&Client>,
    folder: &Path,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, usize)> {
    let Some(jobserver) = jobserver else {
        return Ok((work()?, 0));
    };
    // An earlier build's are for another jobserver.
    let receipts = &folder.join(RECEIPTS);
    tree::remove(receipts)?;
    fs::create_dir(receipts).cannot("create", receipts)?;
    thread::scope(|scope| {
        let (working, ended) = mpsc::channel::<()>();
        let recovery = scope.spawn(move || {
            let mut count = 0;
            while ended.recv_timeout(RECOVER_EVERY) == Err(RecvTimeoutError::Timeout) {
                count += recover(jobserver, receipts);
            }
            count + recover(jobserver, receipts)
        });
        let result = work();
        drop(working);
        Ok((result?, recovery.join().unwrap_or_default()))
    })
}

fn recover(jobserver: &Client, receipts: &Path) -> usize {
    let recover_one = |path: PathBuf| {
        let file = File::options().read(true).write(true).open(&path).ok()?;
        file.try_lock().ok()?;
        (file.metadata().ok()?.len() > 0).then(|| drop(Receipt { path, file }))?;
        jobserver.release_raw().ok()
    };
    let paths = files::list(receipts).into_iter();
    paths.filter_map(recover_one).count()
}

/// Runs `work` with the token that Cargo holds for this build script in the pool. Scripts that kept
/// theirs while they waited, for Ninja or for each other, could leave none to compile with.
pub fn lending_token<T>(jobserver: Option<&Client>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(jobserver) = jobserver.filter(|it| it.release_raw().is_ok()).cloned() else {
        return work();
    };
    let result = work();
    let (sender, taken_back) = mpsc::channel();
    thread::spawn(move || sender.send(jobserver.acquire_raw()));
    // A failure is reported at once, even if every token is in use or has been lost.
    let _ = taken_back.recv_timeout(match result {
        Ok(_) => Duration::MAX,
        Err(_) => WAIT_AFTER_FAILURE,
    });
    result
}
