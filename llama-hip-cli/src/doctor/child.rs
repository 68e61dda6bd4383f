//! Runs the probe in a child process, and reports how far it came.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Result;
use llama_hip::Diagnostic;
use rocm_locate::child::TimedChild;

use super::findings::{Failure, FailureKind, Findings, Progress};
use super::probe::Task;

const KEPT_BYTES: u64 = 1 << 20;
const KEPT_LINES: usize = 12;
/// So many checks may each take all their time, before the process that waits for them counts as hung.
const HELPERS: u32 = 8;

pub fn probe(task: Task, limit: Duration) -> Result<Findings> {
    let (status, stdout, stderr) = run(task, limit).map_err(|error| {
        Diagnostic::new(
            format!("cannot run the checks in a child process: {error}"),
            "make the temporary folder writable, or run `rocm-locate`, which needs none",
        )
    })?;
    let progress = stdout
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str::<Progress>(line).ok());
    let (step, mut findings) = progress.map_or_else(
        || ("starting".into(), Findings::default()),
        |progress| (progress.next_step, progress.findings),
    );
    let (kind, problem) = match (findings.failure.take(), status) {
        (Some(failure), _) => (failure.kind, failure.problem),
        (None, Some(status)) if status.success() => return Ok(findings),
        (None, Some(status)) => (FailureKind::Crash, crash(&step, status)),
        (None, None) => (FailureKind::Hang, hang(&step, limit)),
    };
    let lines: Vec<_> = stderr.lines().map(String::from).collect();
    findings.failure = Some(Failure {
        kind,
        problem,
        output: lines[lines.len().saturating_sub(KEPT_LINES)..].into(),
    });
    Ok(findings)
}

fn crash(step: &str, status: ExitStatus) -> Diagnostic {
    Diagnostic::new(
        format!("the process crashed while {step} ({status})"),
        "mend the problems above, then update the driver and ROCm together; `--device cpu` loads no GPU library",
    )
}

fn hang(step: &str, limit: Duration) -> Diagnostic {
    Diagnostic::new(
        format!("the process hung while {step}, and was ended after {limit:?}"),
        "on a slow machine raise --timeout; otherwise restart it, and update the driver; `--device cpu` loads no GPU library",
    )
}

/// The status is `None` if the time ran out.
fn run(task: Task, limit: Duration) -> io::Result<(Option<ExitStatus>, String, String)> {
    // Reading a pipe could wait for ever on a process that is stuck in the driver.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let (self_test_mode, limit_of_all) = match task {
        Task::Qualify { .. } | Task::Pool(_) => ("again", limit * HELPERS),
        Task::List | Task::Test(_) => ("off", limit),
    };
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args([
            "doctor",
            "--verbose",
            "--probe",
            &serde_json::to_string(&task)?,
        ])
        .env("LLAMA_HIP_QUALIFY", self_test_mode)
        .env("LLAMA_HIP_QUALIFY_TIMEOUT", limit.as_secs().to_string())
        // Otherwise an abort starts a debugger, whose output pushes the reason out.
        .env("GGML_NO_BACKTRACE", "1")
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let status = TimedChild::spawn(&mut command)?.wait(limit_of_all)?;
    Ok((status, tail(stdout)?, tail(stderr)?))
}

fn tail(mut file: File) -> io::Result<String> {
    let (start, mut bytes) = (
        file.metadata()?.len().saturating_sub(KEPT_BYTES),
        Vec::new(),
    );
    file.seek(SeekFrom::Start(start))?;
    file.take(KEPT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
