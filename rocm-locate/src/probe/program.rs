//! Runs a program that may hang or crash.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::{MAX_TEXT_BYTES, Probe};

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
        #[cfg(windows)]
        {
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        }
        adjust(&mut command);
        let child = command
            .spawn()
            .map_err(|error| format!("could not be started: {error}"));
        let output = child.and_then(|child| finish(child, self.host.time_limit));
        output.inspect_err(|reason| self.skip(program, reason)).ok()
    }
}

fn finish(mut child: Child, limit: Duration) -> Result<String, String> {
    let started = Instant::now();
    let (sender, receiver) = mpsc::channel();
    if let Some(stdout) = child.stdout.take() {
        thread::spawn(move || {
            let mut bytes = Vec::new();
            let read = stdout.take(MAX_TEXT_BYTES).read_to_end(&mut bytes);
            sender.send(read.map(|_| bytes))
        });
    }
    let output = receiver.recv_timeout(limit);
    loop {
        match (child.try_wait(), &output) {
            (Ok(Some(status)), _) if !status.success() => return Err(format!("failed ({status})")),
            (Ok(Some(_)), Ok(Ok(bytes))) => return Ok(String::from_utf8_lossy(bytes).into_owned()),
            _ if started.elapsed() < limit => thread::sleep(Duration::from_millis(2)),
            _ => break,
        }
    }
    // A process that is stuck in the GPU driver outlives its kill, so nobody may wait for it here.
    thread::spawn({
        let killed = child.kill();
        move || killed.and_then(|()| child.wait())
    });
    Err(format!("gave no answer within {limit:?}, and was stopped"))
}
