//! A native build's log. Cargo hides our output, so a failure quotes the first real error from it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ggml_hip_layout::files;

use crate::error::{DISK_FULL_FIX, Diagnostic, IoContext, Result, interruption, was_stopped};
use crate::tree;

/// How many lines of an error are quoted, and how much of each.
const EXCERPT: (usize, usize) = (8, 400);
/// What Ninja says when it is stopped, and a launcher when its compiler is.
const STOPS: [&str; 2] = ["interrupted by user", " was stopped, with "];

#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    file: File,
}

/// What a command printed, and whether it succeeded.
#[derive(Debug)]
pub struct Outcome {
    pub success: bool,
    pub text: String,
}

impl Outcome {
    pub fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.text.contains(sign))
    }

    /// The fix, if the machine ran out of disk or memory.
    pub fn shortage(&self) -> Option<&'static str> {
        if self.says(&[
            "No space left on device",
            "not enough space on the disk",
            "Disk quota exceeded",
        ]) {
            Some(DISK_FULL_FIX)
        } else if self.says(&["Killed", "out of memory", "out of heap space"]) {
            Some(
                "a compiler was killed, most likely for memory: build again with `cargo build -j 1`, which resumes",
            )
        } else {
            None
        }
    }
}

impl Log {
    pub fn create(path: PathBuf) -> Result<Self> {
        tree::write(&path, "")?;
        let file = File::options()
            .append(true)
            .open(&path)
            .cannot("write", &path)?;
        Ok(Self { path, file })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn run(&self, command: &mut Command) -> Result<Outcome> {
        self.run_watched(command, Duration::MAX, |_| {})
    }

    /// Shows `watch` the whole log at each `interval`, until the command ends. It is an error if that is stopped.
    pub fn run_watched(
        &self,
        command: &mut Command,
        interval: Duration,
        mut watch: impl FnMut(&str),
    ) -> Result<Outcome> {
        let program = PathBuf::from(command.get_program());
        let arguments: Vec<_> = command.get_args().collect();
        writeln!(&self.file, "$ {} {arguments:?}", program.display())
            .cannot("write", &self.path)?;
        let start = self.file.metadata().cannot("read", &self.path)?.len() as usize;
        let output = || self.file.try_clone().cannot("write", &self.path);
        let child = command.stdout(output()?).stderr(output()?).spawn();
        let mut child = child.cannot("run", &program)?;
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait()));
        let status = loop {
            if let Ok(status) = ended.recv_timeout(interval) {
                break status.cannot("run", &program)?;
            }
            watch(&String::from_utf8_lossy(
                &fs::read(&self.path).unwrap_or_default(),
            ));
        };
        if !status.success() {
            // On a full disk, the tool could not even log its complaint.
            let test = self.path.with_extension("tmp");
            let has_room = tree::write(&test, [0; 4096]);
            tree::remove(&test)?;
            has_room?;
        }
        let all = fs::read(&self.path).cannot("read", &self.path)?;
        let text = String::from_utf8_lossy(all.get(start..).unwrap_or_default())
            .trim_end()
            .to_owned();
        if was_stopped(status) {
            let how = format!("{} ended with {status}", files::file_name(&program));
            return Err(interruption(&how, &self.path));
        }
        let is_stop = |line: &&str| STOPS.iter().any(|sign| line.contains(sign));
        if let Some(line) = text.lines().find(is_stop).filter(|_| !status.success()) {
            return Err(interruption(line.trim(), &self.path));
        }
        Ok(Outcome {
            success: status.success(),
            text,
        })
    }

    /// The error for a failed step. `otherwise` is the fix when the output suggests none.
    pub fn failure(&self, step: &str, outcome: &Outcome, otherwise: &str) -> Diagnostic {
        let fix = outcome.shortage().unwrap_or(otherwise);
        let cause = format!(
            "{step} failed (log: {})\n{}",
            self.path.display(),
            first_error(&outcome.text)
        );
        Diagnostic::new(cause, fix)
    }
}

/// The first line that reports an error and those that explain it; failing that, the last lines.
pub fn first_error(text: &str) -> String {
    const SIGNS: [&str; 8] = [
        "cannot compile ",
        "error: ",
        "CMake Error",
        "error C",
        "error LNK",
        "undefined reference",
        "LLVM ERROR",
        "No space left",
    ];
    let (count, width) = EXCERPT;
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let first = lines
        .iter()
        .position(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let excerpt = match first {
        Some(first) => {
            let is_progress = |line: &str| {
                ["[", "-- ", "ninja: "]
                    .iter()
                    .any(|start| line.starts_with(start))
            };
            let rest = lines[first + 1..]
                .iter()
                .take(count - 1)
                .take_while(|line| !is_progress(line));
            &lines[first..=first + rest.count()]
        }
        None => &lines[lines.len().saturating_sub(count)..],
    };
    let shown = excerpt
        .iter()
        .map(|line| format!("  {}", line.chars().take(width).collect::<String>()));
    shown.collect::<Vec<_>>().join("\n")
}

/// Writes past Cargo to the terminal, if there is one.
pub fn tell_terminal(message: &str) {
    let device = if cfg!(windows) { "CONOUT$" } else { "/dev/tty" };
    if let Ok(mut terminal) = File::options().write(true).open(device) {
        let _ = writeln!(terminal, "\nllama-hip: {message}");
    }
}
