//! Runs the helper program, and outlives whatever becomes of it.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rocm_locate::child::{TimedChild, without_window};

use super::outcome::{Ending, Line, Outcome, Transcript};
use crate::{Cancel, Error, Result};

const POLL: Duration = Duration::from_millis(10);
/// A driver that prints without end is not listened to for longer.
const MOST_OUTPUT: u64 = 16 << 20;
/// How long its last words may take to arrive.
const GRACE: Duration = Duration::from_secs(1);
/// How often a wait is reported.
const TICK: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub(super) struct Waiting<'a> {
    /// For each step.
    pub(super) patience: Duration,
    pub(super) cancel: &'a Cancel,
    pub(super) on_wait: &'a dyn Fn(),
}

/// The outcome of each suite that was reached. There is at least one.
pub(super) fn run(command: Command, waiting: Waiting<'_>) -> Result<Vec<Outcome>> {
    let program = command.get_program().display().to_string();
    let mut transcript = Transcript::default();
    let last = match Helper::start(command) {
        Ok(mut helper) => helper.follow(&mut transcript, waiting)?,
        Err(error) => Outcome::Unknown(format!("cannot start {program}: {error}")),
    };
    Ok(transcript.earlier.into_iter().chain([last]).collect())
}

struct Helper {
    /// Its standard input stays open for as long as it is wanted.
    child: TimedChild,
    lines: Receiver<String>,
}

impl Helper {
    fn start(mut command: Command) -> io::Result<Self> {
        let (output, input) = io::pipe()?;
        command
            // Otherwise an abort starts a debugger.
            .env("GGML_NO_BACKTRACE", "1")
            .stdin(Stdio::piped())
            .stdout(input.try_clone()?)
            .stderr(input);
        let (sender, lines) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let lines = BufReader::new(output.take(MOST_OUTPUT)).split(b'\n');
            (lines.map_while(io::Result::ok))
                .try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        })?;
        let child = TimedChild::spawn(without_window(&mut command))?;
        Ok(Self { child, lines })
    }

    fn follow(
        &mut self,
        transcript: &mut Transcript,
        Waiting {
            patience,
            cancel,
            on_wait,
        }: Waiting<'_>,
    ) -> Result<Outcome> {
        let (mut progressed, mut reported, mut ended) = (Instant::now(), Instant::now(), None);
        loop {
            if reported.elapsed() > TICK {
                on_wait();
                reported = Instant::now();
            }
            let line = self.lines.recv_timeout(POLL);
            match line.as_deref().map(|line| transcript.read(line)) {
                Ok(Line::Last(outcome)) => return Ok(outcome),
                Ok(Line::Progress) => progressed = Instant::now(),
                Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL),
                Ok(Line::Other) | Err(RecvTimeoutError::Timeout) => {}
            }
            if cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            ended = ended.or_else(|| Some((self.ending()?, Instant::now())));
            match &ended {
                // A process that it started may keep the pipe open.
                Some((ending, at))
                    if line == Err(RecvTimeoutError::Disconnected) || at.elapsed() > GRACE =>
                {
                    return Ok(transcript.end(ending));
                }
                None if progressed.elapsed() > patience => {
                    return Ok(transcript.end(&Ending::Hung {
                        seconds: patience.as_secs(),
                    }));
                }
                _ => {}
            }
        }
    }

    fn ending(&mut self) -> Option<Ending> {
        match self.child.wait(Duration::ZERO) {
            Ok(status) => status.map(|status| match is_from_outside(status) {
                true => Ending::Killed,
                false => Ending::Crashed(status.to_string()),
            }),
            // A program that ignores SIGCHLD is never told how its children end.
            Err(_) => Some(Ending::Crashed("status unknown".into())),
        }
    }
}

#[cfg(unix)]
fn is_from_outside(status: ExitStatus) -> bool {
    use std::os::unix::process::ExitStatusExt;
    // SIGHUP, SIGINT, SIGKILL and SIGTERM have these numbers everywhere.
    matches!(status.signal(), Some(1 | 2 | 9 | 15))
}

#[cfg(windows)]
fn is_from_outside(status: ExitStatus) -> bool {
    const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;
    // The Task Manager ends a process with 1.
    matches!(
        status.code().map(i32::cast_unsigned),
        Some(1 | STATUS_CONTROL_C_EXIT)
    )
}
