//! A worker's process: its start, its private connection, its log and its end.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::log;
use crate::problem::Problem;
use crate::serve::wire::{Briefing, Room, encode};

const KEPT_LINES: usize = 4;
const LINE_BYTES: u64 = 4096;
/// A process that is stuck in a driver may not even die.
const DYING_TIME: Duration = Duration::from_secs(2);

pub struct Process {
    child: Child,
    last_lines: JoinHandle<VecDeque<String>>,
}

impl Process {
    /// `label` opens each line of its log.
    pub fn start(program: &Path, words: &[OsString], label: String) -> io::Result<Self> {
        let mut command = Command::new(program);
        command
            .arg("worker")
            .args(log::flag())
            .args(words)
            .env("HF_HUB_OFFLINE", "1")
            .env_remove("LLAMA_HIP_API_KEY")
            // Otherwise an abort starts a debugger, whose output pushes the reason out.
            .env("GGML_NO_BACKTRACE", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // Ctrl-C is for the server, which lets running answers finish.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
        let mut child = command.spawn()?;
        let log = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            child,
            last_lines: tokio::spawn(forward(log, label)),
        })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the worker's call. The port is open only until then, and only the secret gets in.
    pub async fn connect(&mut self, room: Room) -> io::Result<TcpStream> {
        let (listener, mut secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, [0; 32]);
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let briefing = Briefing {
            version: env!("CARGO_PKG_VERSION").into(),
            port: listener.local_addr()?.port(),
            secret,
            room,
        };
        let mut input = self.child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(&encode(&briefing)).await?;
        input.flush().await?;
        drop(input);

        let hear = async |mut caller: TcpStream| {
            let mut said = [0; 32];
            caller.read_exact(&mut said).await.ok()?;
            bool::from(said.ct_eq(&secret)).then_some(caller)
        };
        let mut callers = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => callers.push(hear(accepted?.0)),
                Some(heard) = callers.next() => if let Some(worker) = heard {
                    worker.set_nodelay(true)?;
                    return Ok(worker);
                },
                _ = self.child.wait() => return Err(io::ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    /// For one whose connection has broken: how it ended, and what it said last.
    pub async fn inquest(&mut self) -> Problem {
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
        Problem::new(
            format!("the model's process ended ({status}){said}"),
            "ask again, as it restarts; if it ends again, run `llama-hip doctor`, and check any --rpc server",
        )
    }

    pub async fn end(&mut self) {
        let _ = timeout(DYING_TIME, self.child.kill()).await;
    }
}

async fn forward(log: ChildStderr, label: String) -> VecDeque<String> {
    let (mut log, mut bytes, mut last) = (BufReader::new(log), Vec::new(), VecDeque::new());
    while let Ok(1..) = (&mut log)
        .take(LINE_BYTES)
        .read_until(b'\n', &mut bytes)
        .await
    {
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        bytes.clear();
        if !line.is_empty() {
            log::write(format!("{label}{line}\n").as_bytes());
            last.push_back(line);
            last.drain(..last.len().saturating_sub(KEPT_LINES));
        }
    }
    last
}
