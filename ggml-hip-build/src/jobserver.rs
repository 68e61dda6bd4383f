//! Has each native compile take a token from Cargo's jobserver, as each `rustc` does.
//!
//! Ninja is no client of it before 1.13, and then only of a FIFO. So CMake puts a launcher before
//! every compiler: this same program, which knows its task by its first argument.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use ggml_hip_layout::files;
pub use jobserver::Client;

use crate::error::{IoContext, Result};
use crate::plan::cmake_path;

/// Names the jobserver to a child process.
pub const VARIABLE: &str = "CARGO_MAKEFLAGS";
const LAUNCH: &str = "--with-job-token";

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
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == LAUNCH)?;
    let program: OsString = arguments.next().unwrap_or_default();
    // If the jobserver has gone, Ninja's own limit still holds.
    let _token = jobserver.map(Client::acquire);
    let status = Command::new(&program)
        .args(arguments)
        .env_remove(VARIABLE)
        .status();
    // The log must say what a shell would have said.
    match status.map(|status| (status.code(), status)) {
        Ok((Some(code), _)) => {
            return Some(u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from));
        }
        Ok((None, status)) if status.to_string().contains("SIGKILL") => {
            eprintln!("{}: Killed", program.display())
        }
        Ok((None, status)) => eprintln!("error: {} ended with {status}", program.display()),
        Err(error) => eprintln!("error: cannot run {}: {error}", program.display()),
    }
    Some(ExitCode::FAILURE)
}

/// The token that Cargo holds for this build script, in the pool until this is dropped. Scripts
/// that kept theirs while they waited, for Ninja or for each other, could leave none to compile with.
pub struct Loan<'a>(&'a Client);

impl<'a> Loan<'a> {
    pub fn new(jobserver: &'a Client) -> Option<Self> {
        jobserver.release_raw().ok().map(|()| Self(jobserver))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // This fails only if the jobserver has gone.
        let _ = self.0.acquire_raw();
    }
}
