//! Runs a program that may hang or crash.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::{MAX_TEXT_BYTES, Probe};
use crate::child::{TimedChild, without_window};

impl Probe<'_> {
    /// The output of a program that succeeds in time. `adjust` adds arguments and variables.
    pub fn run(&self, program: &Path, adjust: impl FnOnce(&mut Command)) -> Option<String> {
        if !self.host.runs_programs {
            self.skip(program, "not run, because running programs is turned off");
            return None;
        }
        let mut command = Command::new(program);
        command.env_clear().envs(&self.host.variables);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        adjust(without_window(&mut command));
        let child = TimedChild::spawn(&mut command)
            .map_err(|error| format!("could not be started: {error}"));
        let output = child.and_then(|child| finish(child, self.host.time_limit));
        output.inspect_err(|reason| self.skip(program, reason)).ok()
    }
}

fn finish(mut child: TimedChild, limit: Duration) -> Result<String, String> {
    let started = Instant::now();
    let (sender, receiver) = mpsc::channel();
    if let Some(stdout) = child.take_stdout() {
        thread::spawn(move || {
            let mut bytes = Vec::new();
            let read = stdout.take(MAX_TEXT_BYTES).read_to_end(&mut bytes);
            sender.send(read.map(|_| bytes))
        });
    }
    let output = receiver.recv_timeout(limit);
    match (child.wait(limit.saturating_sub(started.elapsed())), output) {
        (Ok(Some(status)), _) if !status.success() => Err(format!("failed ({status})")),
        (Ok(Some(_)), Ok(Ok(bytes))) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        _ => Err(format!("gave no answer within {limit:?}, and was stopped")),
    }
}
