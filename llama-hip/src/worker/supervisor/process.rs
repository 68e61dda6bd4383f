//! A worker's process: its start, its private connection, its log and its end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Diagnostic;
use crate::worker::config::{LoadLimits, WorkerConfig};
use crate::worker::wire::{Handshake, WORKER_VARIABLE, encode};

const KEPT_LINES: usize = 4;
const LINE_BYTES: u64 = 4096;
/// A process that is stuck in a driver may not even die.
const DYING_TIME: Duration = Duration::from_secs(2);

/// How a worker is started: as this very program, which must [run as one](crate::worker::run_if_worker).
#[derive(Clone, Debug)]
pub struct WorkerCommand {
    /// Found once, since Linux renames the path of a program that an update has replaced.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Takes each line of its standard error.
    pub log: fn(&str),
}

pub struct Process {
    child: Child,
    last_lines: JoinHandle<VecDeque<String>>,
}

impl Process {
    /// `label` opens each line of its log.
    pub fn start(worker: &WorkerCommand, label: String) -> io::Result<Self> {
        // Otherwise a program that does not know it is a worker would start copies of itself without end.
        if std::env::var_os(WORKER_VARIABLE).is_some() {
            return Err(io::Error::other(
                "its `main` must call `run_if_worker` first",
            ));
        }
        let mut command = Command::new(&worker.program);
        command
            .args(&worker.args)
            .env(WORKER_VARIABLE, "1")
            .env("HF_HUB_OFFLINE", "1")
            .env_remove("LLAMA_HIP_API_KEY")
            // Otherwise an abort starts a debugger, whose output pushes the reason out.
            .env("GGML_NO_BACKTRACE", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // Ctrl-C is for the parent, which lets running answers finish.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
        let mut child = command.spawn()?;
        let log = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            child,
            last_lines: tokio::spawn(forward(log, label, worker.log)),
        })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the worker's call. The port is open only until then, and only the secret gets in.
    pub async fn connect(
        &mut self,
        config: &WorkerConfig,
        limits: LoadLimits,
    ) -> io::Result<TcpStream> {
        let (listener, mut secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, [0; 32]);
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let handshake = Handshake {
            version: env!("CARGO_PKG_VERSION").into(),
            port: listener.local_addr()?.port(),
            secret,
            config: config.clone(),
            limits,
        };
        let mut input = self.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(&encode(&handshake)).await?;
        input.flush().await?;
        drop(input);

        let receive = async |mut caller: TcpStream| {
            let mut said = [0; 32];
            caller.read_exact(&mut said).await.ok()?;
            bool::from(said.ct_eq(&secret)).then_some(caller)
        };
        let mut callers = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => callers.push(receive(accepted?.0)),
                Some(heard) = callers.next() => if let Some(worker) = heard {
                    worker.set_nodelay(true)?;
                    return Ok(worker);
                },
                _ = self.child.wait() => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// For one whose connection has broken: how it ended, and what it said last.
    pub async fn exit_diagnostic(&mut self) -> Diagnostic {
        let status = timeout(DYING_TIME, self.child.wait())
            .await
            .ok()
            .and_then(Result::ok);
        let status = status.map_or("it stopped answering".into(), |status| status.to_string());
        let lines = timeout(DYING_TIME, &mut self.last_lines)
            .await
            .ok()
            .and_then(Result::ok);
        let said = String::from_iter(
            lines
                .into_iter()
                .flatten()
                .map(|line| format!("\n  {line}")),
        );
        let said = if said.is_empty() {
            said
        } else {
            format!(", and its log ends with:{said}")
        };
        Diagnostic::new(
            format!("the model's process ended ({status}){said}"),
            "ask again, as it restarts; if it ends again, run `llama-hip doctor`",
        )
    }

    pub async fn end(&mut self) {
        let _ = timeout(DYING_TIME, self.child.kill()).await;
    }
}

async fn forward(log: ChildStderr, label: String, write: fn(&str)) -> VecDeque<String> {
    let (mut log, mut bytes, mut last) = (BufReader::new(log), Vec::new(), VecDeque::new());
    while let Ok(1..) = (&mut log)
        .take(LINE_BYTES)
        .read_until(b'\n', &mut bytes)
        .await
    {
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        bytes.clear();
        if !line.is_empty() {
            write(&format!("{label}{line}"));
            last.push_back(line);
            last.drain(..last.len().saturating_sub(KEPT_LINES));
        }
    }
    last
}
