//! A running server, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempPath;
use tests::Synthetic;
use ureq::http::{HeaderMap, Request};

use crate::command::greedy;

pub const CHAT: &str = "/v1/chat/completions";
pub const COMPLETIONS: &str = "/v1/completions";
pub const EMBEDDINGS: &str = "/v1/embeddings";

pub struct Server {
    pub child: Child,
    pub address: String,
    pub start_log: String,
    /// What it logs once it listens, until it ends.
    #[cfg_attr(not(unix), allow(dead_code))]
    later_log: Option<JoinHandle<String>>,
    agent: ureq::Agent,
    _models: Vec<TempPath>,
}

impl Server {
    pub fn tiny(model: Synthetic, flags: &[&str]) -> Self {
        let model = model.file();
        let mut server = Self::start(&model, flags);
        server._models.push(model);
        server
    }

    /// A server whose answers to [`endless`] outlast any test.
    pub fn tireless(flags: &[&str]) -> Self {
        let model = Synthetic::llama().context_length(1 << 17);
        Self::tiny(model, &[flags, &["--ctx=131072", "--parallel=1"]].concat())
    }

    pub fn start(model: &Path, flags: &[&str]) -> Self {
        Self::spawn(greedy("serve", model).args(flags))
    }

    /// They are named `a`, `b` and so on.
    pub fn several<const N: usize>(models: [Synthetic; N], flags: &[&str]) -> Self {
        let files = models.map(|model| model.file());
        let aliases = ('a'..).take(N).map(|name| format!("--alias={name}"));
        let mut server = Self::spawn(
            greedy("serve", &files[0])
                .args(&files[1..])
                .args(aliases)
                .args(flags),
        );
        server._models.extend(files);
        server
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.arg("--port=0").spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok)
            .inspect(|line| eprintln!("{line}"));
        let mut start_log = String::new();
        let address = log
            .by_ref()
            .inspect(|line| start_log += line)
            .find_map(|line| {
                Some(
                    line.strip_prefix("listening on http://")?
                        .strip_suffix("/v1")?
                        .to_owned(),
                )
            });
        let later_log = Some(std::thread::spawn(move || {
            log.map(|line| line + "\n").collect()
        }));
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        Self {
            child,
            address: address.expect("the server should start"),
            start_log,
            later_log,
            agent: client.build().into(),
            _models: Vec::new(),
        }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, &(name, value)| {
            request.header(name, value)
        });
        let answer = match body {
            [] => self.agent.run(request.body(()).unwrap()),
            body => self.agent.run(request.body(body).unwrap()),
        };
        let (head, mut body) = answer.unwrap().into_parts();
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_string().unwrap(),
        }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], b"")
    }

    /// What `/health` says of the model with this index.
    pub fn model(&self, index: usize) -> Value {
        serde_json::from_str::<Value>(&self.get("/health").body).unwrap()["models"][index].take()
    }

    #[cfg(unix)]
    pub fn worker(&self, index: usize) -> u32 {
        eventually(|| self.model(index)["pid"].as_u64()) as u32
    }

    /// Stops it, and gives what it logged once it listened.
    #[cfg(unix)]
    pub fn log(mut self) -> String {
        crate::command::signal(self.child.id(), "TERM");
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
        self.later_log.take().unwrap().join().unwrap()
    }

    /// The text of a short completion.
    #[track_caller]
    pub fn ask(&self, model: &str) -> Value {
        self.post(COMPLETIONS, &short(model)).json()["choices"][0]["text"].take()
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string().as_bytes())
    }

    /// Sends a completion on a connection of its own, which the caller may drop at any point.
    pub fn begin(&self, body: &Value) -> TcpStream {
        self.begin_at(COMPLETIONS, body)
    }

    pub fn begin_at(&self, path: &str, body: &Value) -> TcpStream {
        let (mut socket, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}",
            body.len()
        );
        socket
            .write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}").as_bytes())
            .unwrap();
        socket
    }

    /// Begins a streamed completion, and waits until the server has taken it.
    pub fn occupy(&self, body: &Value) -> TcpStream {
        let (mut socket, mut status) = (self.begin(body), [0; 12]);
        socket.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        socket
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn endless() -> Value {
    json!({"prompt": "hello", "stream": true, "ignore_eos": true})
}

pub fn short(model: &str) -> Value {
    json!({"model": model, "prompt": "hello", "max_tokens": 8, "ignore_eos": true})
}

/// Asks until there is an answer. The limit only keeps a fault from hanging the tests.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match ask() {
            Some(answer) => return answer,
            None if started.elapsed() > Duration::from_secs(120) => panic!("it never happened"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:#?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The chunks of a stream that ended well.
    #[track_caller]
    pub fn chunks(&self) -> Vec<Value> {
        assert_eq!(
            self.headers["content-type"], "text/event-stream",
            "{self:#?}"
        );
        let events = self
            .body
            .strip_suffix("data: [DONE]\n\n")
            .unwrap()
            .split_terminator("\n\n");
        events
            .filter(|event| !event.starts_with(':'))
            .map(|event| serde_json::from_str(event.strip_prefix("data: ").unwrap()).unwrap())
            .collect()
    }

    /// The events of a stream in which each is named for its type.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        assert_eq!(self.status, 200, "{self:#?}");
        let read = |text: &str| {
            let (name, data) = text
                .strip_prefix("event: ")
                .unwrap()
                .split_once("\ndata: ")
                .unwrap();
            let event: Value = serde_json::from_str(data).unwrap();
            assert_eq!(event["type"], name);
            event
        };
        self.body
            .split_terminator("\n\n")
            .filter(|text| !text.starts_with(':'))
            .map(read)
            .collect()
    }

    /// The strings at this JSON pointer in each chunk's choice, joined.
    #[track_caller]
    pub fn streamed(&self, pointer: &str) -> String {
        let chunks = self.chunks();
        chunks
            .iter()
            .filter_map(|chunk| chunk["choices"][0].pointer(pointer)?.as_str())
            .collect()
    }

    /// Asserts an error in OpenAI's form, whose message holds `cause` and a fix.
    #[track_caller]
    pub fn is_refused(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{self:#?}");
        let error = &serde_json::from_str::<Value>(&self.body).unwrap()["error"];
        let message = error["message"].as_str().unwrap();
        assert!(
            message.contains(cause) && message.contains("\nfix: "),
            "{message}"
        );
        assert!(
            error["type"].is_string() && error["code"].is_string(),
            "{error}"
        );
    }
}

/// A line of the process's status, such as `VmRSS:`.
#[cfg(target_os = "linux")]
pub fn kibibytes(process: u32, name: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let mut words = status.split_once(name).unwrap().1.split_whitespace();
    words.next().unwrap().parse().unwrap()
}
