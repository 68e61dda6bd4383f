//! A child process that may hang in a GPU driver. Internal to the llama-hip family.

use std::io;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
/// How long a killed process gets to die, and to free its memory on the GPU.
const GRACE: Duration = Duration::from_secs(1);

/// Every wait for it has a time limit. Dropping it kills the process.
#[derive(Debug)]
pub struct TimedChild(Option<Child>);

impl TimedChild {
    /// A piped standard input stays open until the process is killed.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Ok(Self(Some(command.spawn()?)))
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.0.as_mut()?.stdout.take()
    }

    /// `None` if it still runs after `limit`.
    pub fn wait(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let started = Instant::now();
        while let Some(child) = &mut self.0 {
            match child.try_wait()? {
                None if started.elapsed() < limit => thread::sleep(POLL),
                status => return Ok(status),
            }
        }
        Ok(None)
    }
}

impl Drop for TimedChild {
    fn drop(&mut self) {
        drop(self.0.as_mut().map(Child::kill));
        // A process that is stuck in the driver outlives its kill, so another thread reaps it.
        if let (Ok(None), Some(mut child)) = (self.wait(GRACE), self.0.take()) {
            drop(thread::Builder::new().spawn(move || child.wait()));
        }
    }
}

/// Keeps Windows from opening a console for the child of a program that has none.
pub fn without_window(command: &mut Command) -> &mut Command {
    #[cfg(windows)]
    {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
    }
    command
}
