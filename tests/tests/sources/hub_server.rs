//! A hub with one repository on a loopback port, which misbehaves on request. It is also a proxy
//! to itself.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, thread};

use llama_hip::Source;
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const MODEL: &str = "hf:owner/repo";
const PAGE_ENTRIES: usize = 3;

#[derive(Clone, Copy)]
pub enum Fault {
    /// Closes the connection after this many bytes of the file.
    CutAfter(usize),
    /// Sends this many bytes of the file, and then waits for the client to leave.
    StallAfter(usize),
    IgnoreRange,
    FlipLastByte,
    Status(u16),
    /// Answers 429 with these header lines.
    Limited(&'static str),
    /// Sends nothing, and waits for the client to leave.
    Silence,
}

#[derive(Debug)]
pub struct Request {
    pub target: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The listed sizes of files of which only the start is held.
    pub sizes: BTreeMap<String, usize>,
    /// The bytes of all answers' bodies.
    pub sent: usize,
    pub commit: u32,
    /// The token that the repository demands.
    pub token: Option<&'static str>,
    /// One for each of the next downloads.
    pub faults: VecDeque<Fault>,
    /// One for each of the next questions about a revision.
    pub api_faults: VecDeque<Fault>,
    /// Another name for the commit, as it stands in an address.
    pub revision: Option<&'static str>,
    /// Lists the files of `main`, and of no commit, as some mirrors do.
    pub lists_only_main: bool,
    /// Drops every connection.
    pub is_down: bool,
    /// Sends downloads on to this server under another host name, as the hub does to its CDN.
    pub redirects: bool,
    pub requests: Vec<Request>,
}

pub struct Hub {
    pub url: String,
    pub home: TempDir,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn serving(files: impl IntoIterator<Item = (impl Into<String>, Vec<u8>)>) -> Self {
        let files = files
            .into_iter()
            .map(|(name, bytes)| (name.into(), bytes))
            .collect();
        let state = Arc::new(Mutex::new(State {
            files,
            ..State::default()
        }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&shared);
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Self {
            url,
            home: TempDir::with_prefix("模型 cache ").unwrap(),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes a commit.
    pub fn change(&self, file: &str, bytes: Vec<u8>) {
        let mut state = self.state();
        state.commit += 1;
        state.files.insert(file.to_owned(), bytes);
    }

    /// The repository with a suffix such as `:Q8_0`, and nothing taken from the environment.
    pub fn source(&self, suffix: &str) -> Source {
        (Source::parse(format!("{MODEL}{suffix}")).unwrap())
            .hub_endpoint(&self.url)
            .hub_token("")
            .offline(false)
            .hub_cache(self.home.path().join("hub"))
            .import_cache(self.home.path().join("models"))
    }

    /// The repository's folder in the cache.
    pub fn folder(&self) -> PathBuf {
        self.home.path().join("hub").join("models--owner--repo")
    }

    pub fn has_snapshot(&self) -> bool {
        fs::read_dir(self.folder().join("snapshots"))
            .unwrap()
            .next()
            .is_some()
    }

    /// The name and size of each file in `blobs`.
    pub fn blobs(&self) -> Vec<(String, u64)> {
        let entries = fs::read_dir(self.folder().join("blobs"))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .map(|entry| {
                (
                    entry.file_name().into_string().unwrap(),
                    entry.metadata().unwrap().len(),
                )
            })
            .collect()
    }

    /// The name and starting offset of each download so far.
    pub fn downloads(&self) -> Vec<(String, usize)> {
        self.state()
            .requests
            .iter()
            .filter_map(|request| Some((request.file()?, request.offset())))
            .collect()
    }
}

impl Request {
    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut lines = reader
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let target = lines.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        Some(Self {
            target,
            headers: lines.filter_map(header).collect(),
        })
    }

    fn file(&self) -> Option<String> {
        Some(
            self.target
                .split_once("/resolve/")?
                .1
                .split_once('/')?
                .1
                .replace("%20", " ")
                .replace("%23", "#"),
        )
    }

    fn offset(&self) -> usize {
        self.range().0
    }

    /// The first byte that it wants, and the last if it says.
    fn range(&self) -> (usize, Option<usize>) {
        let range = self
            .headers
            .get("range")
            .map_or("0-", |it| &it["bytes=".len()..]);
        let (first, last) = range.split_once('-').unwrap();
        (first.parse().unwrap(), last.parse().ok())
    }
}

struct Response {
    status: u16,
    header: String,
    body: Vec<u8>,
    fault: Option<Fault>,
}

impl Response {
    fn new(status: u16, header: String, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            header,
            body: body.into(),
            fault: None,
        }
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let Response {
        status,
        header,
        body,
        fault,
    } = loop {
        let Some(request) = Request::read(&mut reader) else {
            return Ok(());
        };
        let mut state = state.lock().unwrap();
        let response = request
            .target
            .starts_with('/')
            .then(|| state.answer(&request));
        state.sent += response.as_ref().map_or(0, |it| it.body.len());
        state.requests.push(request);
        match response {
            _ if state.is_down => return Ok(()),
            Some(response) => break response,
            None => stream.write_all(b"HTTP/1.1 200 Tunnel open\r\n\r\n")?,
        }
    };
    if let Some(Fault::Silence) = fault {
        return reader.read_exact(&mut [0]);
    }
    let length = body.len();
    stream.write_all(
        format!(
            "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{header}\r\n"
        )
        .as_bytes(),
    )?;
    match fault {
        Some(Fault::CutAfter(bytes)) => stream.write_all(&body[..bytes]),
        Some(Fault::StallAfter(bytes)) => stream
            .write_all(&body[..bytes])
            .and_then(|()| reader.read_exact(&mut [0])),
        _ => stream.write_all(&body),
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let plain = |status, body: String| Response::new(status, String::new(), body);
        let is_cdn = request.headers["host"].starts_with("localhost");
        let commit = format!("{:040x}", self.commit);
        let listed = if self.lists_only_main {
            "main"
        } else {
            &commit
        };
        let tree = format!("/api/models/owner/repo/tree/{listed}?recursive=true");
        if !is_cdn
            && self.token.is_some_and(|token| {
                request.headers.get("authorization") != Some(&format!("Bearer {token}"))
            })
        {
            plain(401, String::new())
        } else if let Some(name) = (request.target).strip_prefix("/api/models/owner/repo/revision/")
        {
            if name != "main" && name != commit && Some(name) != self.revision {
                return Response::new(404, "X-Error-Code: RevisionNotFound\r\n".into(), "");
            }
            let answer = json!({ "sha": commit }).to_string();
            download(answer.as_bytes(), (0, None), self.api_faults.pop_front())
        } else if let Some(cursor) = request.target.strip_prefix(&tree) {
            let start = cursor
                .strip_prefix("&cursor=")
                .map_or(0, |start| start.parse().unwrap());
            let page: Value = self
                .files
                .iter()
                .skip(start)
                .take(PAGE_ENTRIES)
                .map(|file| tree_entry(file, &self.sizes))
                .collect();
            let next = start + PAGE_ENTRIES;
            let link = format!(
                "Link: <http://{}{tree}&cursor={next}>; rel=\"next\"\r\n",
                request.headers["host"]
            );
            Response::new(
                200,
                if next < self.files.len() {
                    link
                } else {
                    String::new()
                },
                page.to_string(),
            )
        } else if self.redirects && !is_cdn {
            let host = request.headers["host"].replace("127.0.0.1", "localhost");
            Response::new(
                302,
                format!("Location: http://{host}{}\r\n", request.target),
                "",
            )
        } else if let Some(bytes) = request.file().and_then(|file| self.files.get(&file)) {
            download(bytes, request.range(), self.faults.pop_front())
        } else {
            plain(404, String::new())
        }
    }
}

fn download(
    bytes: &[u8],
    (offset, last): (usize, Option<usize>),
    fault: Option<Fault>,
) -> Response {
    let mut response = match (fault, bytes.len()) {
        (Some(Fault::Status(status)), _) => Response::new(status, String::new(), ""),
        (Some(Fault::Limited(headers)), _) => Response::new(429, headers.into(), ""),
        (Some(Fault::IgnoreRange), _) => Response::new(200, String::new(), bytes),
        _ if offset == 0 && last.is_none() => Response::new(200, String::new(), bytes),
        (_, size) => {
            let last = last.unwrap_or(size - 1);
            let header = format!("Content-Range: bytes {offset}-{last}/{size}\r\n");
            Response::new(206, header, &bytes[offset..=last])
        }
    };
    if let Some(Fault::FlipLastByte) = fault {
        *response.body.last_mut().unwrap() ^= 1;
    }
    Response { fault, ..response }
}

fn tree_entry((path, bytes): (&String, &Vec<u8>), sizes: &BTreeMap<String, usize>) -> Value {
    let size = sizes.get(path).copied().unwrap_or(bytes.len());
    if path.ends_with(".json") {
        let oid = hex(&Sha1::new_with_prefix(format!("blob {size}\0"))
            .chain_update(bytes)
            .finalize());
        return json!({ "type": "file", "path": path, "size": size, "oid": oid });
    }
    let lfs = json!({ "oid": sha256(bytes), "size": size });
    json!({ "type": "file", "path": path, "size": size, "oid": "0".repeat(40), "lfs": lfs })
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

fn hex(digest: &[u8]) -> String {
    digest
        .iter()
        .fold(String::new(), |text, byte| text + &format!("{byte:02x}"))
}
