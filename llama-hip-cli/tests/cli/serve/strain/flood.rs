//! Measurements of the server's memory under floods, which must stay under 1 GiB.
//!
//! The figure is the sum of the kernel's high-water marks for the server and its worker. They need
//! not fall together, so the true peak is no higher.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tests::{Seeing, Synthetic, drawn};

use crate::command::file;
use crate::serve::limits::carrying;
use crate::serve::server::{CHAT, Server, endless, eventually, kibibytes, short};

const MIB: usize = 1 << 20;

pub fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}

/// Runs `flood`, which gives its connections, while `/health` is asked on new ones.
fn measure(name: &str, server: &Server, flood: impl FnOnce() -> Vec<(String, TcpStream)>) {
    let (worker, is_done) = (server.worker(0), OnceLock::new());
    let resident = |field| [server.child.id(), worker].map(|id| kibibytes(id, field) / 1024.0);
    let watch = || {
        let mut slowest = Duration::ZERO;
        while is_done.get().is_none() {
            let asked = Instant::now();
            assert_eq!(
                send(server, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").0,
                "200"
            );
            slowest = slowest.max(asked.elapsed());
            thread::sleep(Duration::from_millis(100));
        }
        slowest
    };
    let before: f64 = resident("VmRSS:").iter().sum();
    let (clients, slowest) = thread::scope(|scope| {
        let watching = scope.spawn(watch);
        let clients = std::panic::catch_unwind(std::panic::AssertUnwindSafe(flood));
        is_done.set(()).unwrap();
        (clients.unwrap(), watching.join().unwrap())
    });
    let mut statuses = BTreeMap::<_, usize>::new();
    for (status, _) in clients {
        *statuses.entry(status).or_default() += 1;
    }
    eventually(|| (server.post(super::COMPLETIONS, &short("any")).status == 200).then_some(()));
    assert_eq!(server.worker(0), worker);
    let [front, back] = resident("VmHWM:");
    println!(
        "{name}: {before:.0} MiB before, peaks of {front:.0} + {back:.0} = {:.0} MiB; \
         /health within {slowest:.1?}; statuses {statuses:?}",
        front + back
    );
    assert!(front + back < 1024.0);
}

fn post(path: &str, body: impl ToString) -> Vec<u8> {
    let body = body.to_string();
    let head = format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}",
        body.len()
    );
    format!("{head}\r\n\r\n{body}").into_bytes()
}

/// Reads the status, and nothing after it.
fn send(server: &Server, request: &[u8]) -> (String, TcpStream) {
    let (mut socket, mut line) = (
        TcpStream::connect(&server.address).unwrap(),
        *b"HTTP/1.1 cut",
    );
    // A refusal need not wait for the body.
    let _ = socket.write_all(request);
    let _ = socket.read_exact(&mut line);
    (String::from_utf8_lossy(&line[9..]).into(), socket)
}

fn send_at_once(server: &Server, request: &[u8], count: usize) -> Vec<(String, TcpStream)> {
    thread::scope(|scope| {
        let clients = Vec::from_iter((0..count).map(|_| scope.spawn(|| send(server, request))));
        clients.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn wait_until_idle(server: &Server) {
    // Behind all that are in the queue.
    let ask = || server.post(super::COMPLETIONS, &short("any")).status;
    while ask() != 200 {
        thread::sleep(Duration::from_millis(100));
    }
}

/// Sends `count` requests for so many answers of so many tokens, and reads none.
fn leave_unread(count: usize, choices: usize, tokens: usize, stream: bool) {
    allow_many_files();
    let model = Synthetic::llama()
        .layers(1)
        .width(64)
        .context_length(10_240);
    let server = Server::tiny(model, &["--ctx=10240", "--ignore-eos"]);
    let messages = json!([{"role": "user", "content": "hi"}]);
    let body = json!({"messages": messages, "n": choices, "top_logprobs": 20, "max_tokens": tokens, "stream": stream});
    let (request, together) = (post(CHAT, body), if choices == 1 { 32 } else { 1 });
    let name = format!("{count} times {choices} of {tokens} tokens, stream: {stream}");
    measure(&name, &server, || {
        let round = |_| {
            let clients = send_at_once(&server, &request, together);
            wait_until_idle(&server);
            clients
        };
        (0..count / together).flat_map(round).collect()
    });
}

/// Sends `count` requests at once for each field that can carry `text`.
fn fill_each_field(text: &str, count: usize) {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let name = format!(
        "{count} times {} KiB of {text:.9}… in each field",
        text.len() >> 10
    );
    measure(&name, &server, || {
        let round = |(path, body): (_, Value)| {
            let request = post(path, body.to_string().replace("TEXT", text));
            send_at_once(&server, &request, count)
        };
        carrying("TEXT").into_iter().flat_map(round).collect()
    });
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn large_unread_streams() {
    leave_unread(10, 68, 10_240, true);
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn many_unread_streams() {
    leave_unread(9600, 1, 8, true);
    leave_unread(9600, 1, 200, true);
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn unread_whole_answers() {
    leave_unread(1, 68, 10_240, false);
    leave_unread(20, 8, 1024, false);
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn words_past_the_limit() {
    fill_each_field(&"e".repeat(470 * MIB), 1);
    fill_each_field(&"e".repeat(47 * MIB), 10);
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn words_that_reach_the_worker() {
    fill_each_field(&"e".repeat(39 * MIB / 10), 10);
    fill_each_field(&format!("base64,{}", "e".repeat(47 * MIB)), 10);
}

#[test]
#[ignore = "a measurement, which prints the server's memory"]
fn queued_pictures() {
    let seeing = Seeing::at_once(Synthetic::llama().context_length(1 << 17));
    let (model, projector) = (file(seeing.model.bytes()), file(seeing.projector.bytes()));
    let projector = projector.to_str().unwrap();
    let flags = [
        "--ctx=131072",
        "--parallel=1",
        "--queue=400",
        "--projector",
        projector,
    ];
    let mut picture = drawn(48, 32, |_, _| [0; 3]);
    picture.resize(30 * MIB, 0);
    let url = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture));
    let parts =
        json!([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "what"}]);
    let request = post(
        CHAT,
        json!({"messages": [{"role": "user", "content": parts}], "stream": true}),
    );
    let server = Server::start(&model, &flags);
    measure("320 pictures of 30 MiB, twice", &server, || {
        let round = || {
            let ahead = server.occupy(&endless());
            (send_at_once(&server, &request, 320), ahead)
        };
        drop(round());
        round().0
    });
}
