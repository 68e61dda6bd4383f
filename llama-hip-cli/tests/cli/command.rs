//! Runs the command, and checks how it ended.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempPath;

/// The command with all three streams piped.
pub fn llama_hip(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama-hip"));
    command.arg(subcommand).env_remove("LLAMA_HIP_API_KEY");
    keep_rpc_key_in(&mut command, env!("CARGO_TARGET_TMPDIR").as_ref());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Has the command use `llama-hip/rpc-key` in `folder`, and not the user's own key.
pub fn keep_rpc_key_in(command: &mut Command, folder: &Path) {
    command.env_remove("LLAMA_HIP_RPC_KEY");
    command.envs(["XDG_CONFIG_HOME", "APPDATA"].map(|name| (name, folder)));
}

/// A subcommand on `model`, set to give the same greedy answer on every machine.
pub fn greedy(subcommand: &str, model: &Path) -> Command {
    let mut command = llama_hip(subcommand);
    command
        .arg(model)
        .args(["--device=cpu", "--threads=1", "--temperature=0"]);
    command
}

/// A file with spaces and Chinese in its name.
pub fn file(contents: impl AsRef<[u8]>) -> TempPath {
    let mut file = tempfile::NamedTempFile::with_prefix("我的 file ").unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file.into_temp_path()
}

#[cfg(unix)]
pub fn signal(process: u32, name: &str) {
    let kill = format!("kill -{name} {process}");
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

#[derive(Debug)]
pub struct Ended {
    /// `None` for a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Finish {
    /// Adds `args`, gives `input` on standard input, and waits.
    fn fed(&mut self, args: &[impl AsRef<OsStr>], input: impl AsRef<[u8]>) -> Ended;

    fn with(&mut self, args: &[impl AsRef<OsStr>]) -> Ended {
        self.fed(args, "")
    }
}

impl Finish for Command {
    fn fed(&mut self, args: &[impl AsRef<OsStr>], input: impl AsRef<[u8]>) -> Ended {
        let mut child = self.args(args).spawn().unwrap();
        // A command that refuses its input need not read it all.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ended::of(child)
    }
}

impl Ended {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:#?}");
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    /// Asserts exit status 1 with no result, and an error that holds `cause` and ends in a fix.
    #[track_caller]
    pub fn fails_with(&self, cause: &str) {
        assert_eq!((self.code, &*self.stdout), (Some(1), ""), "{self:#?}");
        let error = self.stderr.split_once("error: ").unwrap_or_default().1;
        assert!(
            error.contains(cause) && error.contains("\nfix: "),
            "{self:#?}"
        );
    }
}
