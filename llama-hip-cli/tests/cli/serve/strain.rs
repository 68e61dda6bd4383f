//! One client's cost is not the others'.

#[cfg(target_os = "linux")]
mod flood;
mod rounds;

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;

use serde_json::json;
use tests::Synthetic;

#[cfg(unix)]
use super::server::eventually;
use super::server::{CHAT, COMPLETIONS, Server, endless};

#[test]
fn a_silent_stream_gets_comment_lines() {
    let (server, mut request) = (Server::tireless(&[]), endless());
    let _ahead = server.occupy(&request);
    request["sse_ping_interval"] = 1.into();
    let mut lines = BufReader::new(server.occupy(&request))
        .lines()
        .map(Result::unwrap);
    let first = lines.find(|line| line.starts_with(':') || line.starts_with("data:"));
    assert_eq!(first.unwrap().trim_end(), ":");
}

#[test]
fn stalled_uploads_share_a_bound_and_keep_no_small_request_out() {
    let server = Server::tiny(Synthetic::llama(), &["-n1"]);
    let stall = |_| {
        let mut socket = TcpStream::connect(&server.address).unwrap();
        let head = format!("POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4194304");
        let start = format!("{head}\r\n\r\n{}", " ".repeat(100_000));
        socket.write_all(start.as_bytes()).unwrap();
        socket
    };
    let stalled = Vec::from_iter((0..16).map(stall));
    let post = |bytes| {
        server.post(
            COMPLETIONS,
            &json!({"prompt": "hi", "user": " ".repeat(bytes)}),
        )
    };
    let mut answers = std::iter::repeat_with(|| post(100_000)).take(100);
    let refused = answers.find(|answer| answer.status != 200).unwrap();
    refused.is_refused(503, "64 MiB");
    assert_eq!(post(0).status, 200);
    drop(stalled);
    assert_eq!(post(100_000).status, 200);
}

#[test]
fn a_queued_request_counts_until_it_ends() {
    let (server, mut request) = (Server::tireless(&[]), endless());
    request["user"] = " ".repeat(4_000_000).into();
    let mut queued = Vec::from_iter((0..16).map(|_| server.occupy(&request)));
    request["max_tokens"] = 1.into();
    let refused = server.post(COMPLETIONS, &request);
    refused.is_refused(503, "64 MiB");
    assert_eq!(refused.headers["retry-after"], "1");
    queued.pop();
    server.occupy(&request);
}

#[test]
fn a_stream_that_is_never_read_is_ended_and_told_why() {
    let model = Synthetic::llama().layers(1).width(64).context_length(256);
    let server = Server::tiny(model, &["--parallel=4", "--queue=256"]);
    let mut request = endless();
    (request["n"], request["logprobs"]) = (256.into(), 100.into());
    let mut unread = server.occupy(&request);
    // It is behind all of those in the queue.
    server.ask("any");
    let mut stream = String::new();
    unread.read_to_string(&mut stream).unwrap();
    assert!(stream.contains("client_too_slow") && stream.len() < 8 << 20);
}

#[cfg(target_os = "linux")]
#[test]
fn clients_that_say_nothing_keep_no_other_out() {
    flood::allow_many_files();
    let server = Server::tireless(&[]);
    let (_running, waiting) = (server.occupy(&endless()), server.occupy(&endless()));
    let silent = Vec::from_iter((0..970).map(|_| TcpStream::connect(&server.address).unwrap()));
    assert_eq!(server.get("/health").status, 200);
    let is_open = |mut socket: &TcpStream| {
        socket.set_nonblocking(true).unwrap();
        std::io::copy(&mut socket, &mut std::io::sink())
            .is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
    };
    // They did not simply time out, and one that waits for the model is not taken for silent.
    assert!(silent.iter().filter(|socket| is_open(socket)).count() > 900);
    assert!(is_open(&waiting));
}

#[test]
fn slow_preparations_hold_up_no_other_request_and_no_shutdown() {
    let template = "{% if slow %}{% for a in range(9999) %}{% for b in range(9999) %}\
                    {% endfor %}{% endfor %}{% endif %}{% for m in messages %}{{ m.content }}{% endfor %}";
    let server = Server::tiny(Synthetic::llama().chat_template(template), &["-n1"]);
    let mut request = json!({"messages": [{"role": "user", "content": "hi"}]});
    server.post(CHAT, &request).json();
    request["chat_template_kwargs"] = json!({"slow": true});
    let slow = Vec::from_iter((0..5).map(|_| server.begin_at(CHAT, &request)));
    request["chat_template_kwargs"] = json!({});
    for _ in 0..3 {
        server.post(CHAT, &request).json();
    }
    for socket in &slow {
        socket.set_nonblocking(true).unwrap();
        assert_eq!(
            socket.peek(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    }
    #[cfg(unix)]
    {
        let mut server = server;
        drop(slow);
        crate::command::signal(server.child.id(), "TERM");
        assert_eq!(server.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn a_reader_that_stalls_and_a_huge_prompt_keep_no_slot_from_others() {
    let server = Server::tiny(Synthetic::llama().context_length(4096), &["--parallel=1"]);
    // Megabytes, which no socket's buffer holds.
    let request = json!({"prompt": "hi", "stream": true, "ignore_eos": true, "max_tokens": 3000, "logprobs": 100});
    let stalled = server.occupy(&request);
    let huge = server.begin(&json!({"prompt": "hello world ".repeat(300_000)}));
    server.ask("any");
    assert_eq!(server.get("/health").status, 200);
    for (mut socket, ending) in [
        (&stalled, "data: [DONE]"),
        (&huge, "context_length_exceeded"),
    ] {
        let mut rest = String::new();
        socket.read_to_string(&mut rest).unwrap();
        assert!(rest.contains(ending));
    }
}

#[cfg(unix)]
#[test]
fn a_model_that_is_overwritten_gives_a_message() {
    // A CPU may repack other types, and then reads the file and does not map it.
    let model = Synthetic::llama().weights(tests::WeightType::F32).file();
    let server = Server::start(&model, &["-n1"]);
    let bytes = std::fs::read(&model).unwrap();
    std::fs::write(&model, bytes).unwrap();
    server
        .post(COMPLETIONS, &json!({"prompt": "hi"}))
        .is_refused(503, "overwritten");
    eventually(|| (server.model(0)["restarts"] == 1).then(|| server.ask("any")));
}

#[cfg(unix)]
#[test]
fn a_bus_error_names_the_likely_cause() {
    let server = Server::tiny(Synthetic::llama().weights(tests::WeightType::F32), &[]);
    // Cutting the file would race with the check that comes before each batch.
    crate::command::signal(server.worker(0), "BUS");
    let log = eventually(|| server.model(0)["last_error"].as_str().map(String::from));
    assert!(
        log.contains("error: bus error") && log.contains("--no-mmap"),
        "{log}"
    );
}
