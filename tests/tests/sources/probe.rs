//! Drives the `probe` program.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::Deserialize;

/// Long enough for a loaded machine, as it only has to tell slow from stuck.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Deserialize)]
pub struct Answer {
    pub outcome: Result<String, String>,
    /// These two are known on Linux only.
    pub peak_bytes: Option<u64>,
    pub cpu_seconds: Option<f64>,
}

pub struct Probe {
    child: Child,
    lines: Receiver<String>,
}

impl Probe {
    /// A process that only fetches, and has no variable about models but these.
    pub fn fetching(variables: &[(&str, &dyn AsRef<OsStr>)]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_probe"));
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if [
                "HF_",
                "HUGGING",
                "TRANSFORMERS_",
                "_PROXY",
                "XDG_",
                "OLLAMA_",
            ]
            .iter()
            .any(|part| upper.contains(part))
            {
                command.env_remove(name);
            }
        }
        Self::start(command.envs(variables.iter().map(|(name, value)| (name, value.as_ref()))))
    }

    /// A process that loads each model and generates from it.
    pub fn generating(import_cache: &Path) -> Self {
        Self::start(Command::new(env!("CARGO_BIN_EXE_probe")).arg(import_cache))
    }

    fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    pub fn send(&mut self, name: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{name}").unwrap();
    }

    /// The next answer, or how the process failed to give one.
    pub fn receive(&mut self) -> Result<Answer, String> {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => Ok(serde_json::from_str(&line).unwrap()),
            Err(RecvTimeoutError::Timeout) => Err("the process hung".to_owned()),
            Err(RecvTimeoutError::Disconnected) => {
                Err(format!("the process died, {}", self.child.wait().unwrap()))
            }
        }
    }

    pub fn ask(&mut self, name: impl std::fmt::Display) -> Result<String, String> {
        self.send(name);
        self.receive().unwrap().outcome
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
