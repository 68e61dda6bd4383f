//! Requests that are refused.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tests::Synthetic;

use super::server::{CHAT, COMPLETIONS, EMBEDDINGS, Server, endless};

#[test]
fn an_oversized_deep_or_malformed_body_is_refused_with_its_cause() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let deep = format!("{{\"unknown\": {}", "[".repeat(100_000));
    for path in [CHAT, COMPLETIONS, EMBEDDINGS] {
        let post = |body: &[u8]| server.send("POST", path, &[], body);
        post(&vec![b' '; 16 << 20]).is_refused(413, "larger than 4 MiB");
        post(deep.as_bytes()).is_refused(400, "nested too deeply");
        post(b"{\"prompt\": ").is_refused(400, "not JSON");
        post(b"\"caf\xe9\"").is_refused(400, "not UTF-8");
        post(b"[]").is_refused(400, "not a JSON object");
        post(b"{}").is_refused(400, "missing field");
        let chunked = [("Transfer-Encoding", "chunked")];
        server
            .send("POST", path, &chunked, &vec![b' '; 5 << 20])
            .is_refused(413, "4 MiB");
        server.send("GET", path, &[], b"").is_refused(405, "method");
    }
    server
        .send("GET", "/v2", &[], b"")
        .is_refused(404, "no such path");
}

/// A request for each route and field that can carry a long text.
pub fn carrying(text: &str) -> Vec<(&'static str, Value)> {
    let (user, long) = (
        json!({"role": "user", "content": "hi"}),
        json!([{"role": "user", "content": text}]),
    );
    let function = json!({"name": "f", "arguments": json!({"a": text}).to_string()});
    let call = json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]});
    let result = json!({"role": "tool", "tool_call_id": "1", "content": "done"});
    let tool = json!({"type": "function", "function": {"name": "f", "description": text}});
    vec![
        ("/api/generate", json!({"prompt": text, "raw": true})),
        (CHAT, json!({"messages": [user, call, result]})),
        (CHAT, json!({"messages": long})),
        (
            "/v1/responses",
            json!({"input": "hi", "instructions": text}),
        ),
        (COMPLETIONS, json!({"prompt": text})),
        (EMBEDDINGS, json!({"input": text})),
        ("/v1/messages/count_tokens", json!({"messages": long})),
        (CHAT, json!({"messages": [user], "tools": [tool]})),
        (
            CHAT,
            json!({"messages": [user], "chat_template_kwargs": {"a": text}}),
        ),
        ("/tokenize", json!({"content": text})),
        ("/v1/rerank", json!({"query": text, "documents": ["a"]})),
    ]
}

#[test]
fn a_long_word_is_text_on_every_route_and_in_every_field() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let word = "e".repeat(9 << 19);
    let disguised = carrying(&format!("data:image/png;base64,iVBORw0KGgo{word}"));
    for (path, request) in carrying(&word).into_iter().chain(disguised) {
        let answer = server.post(path, &request);
        assert!(
            answer.status == 413 && answer.body.contains("4 MiB"),
            "{path}: {answer:#?}"
        );
    }
    // The count in the error shows that little or nothing was tokenized.
    for (path, request) in carrying(&"\u{e9}".repeat(1 << 19)).into_iter().take(6) {
        let answer = server.post(path, &request);
        let count = answer
            .body
            .split("at least ")
            .nth(1)
            .and_then(|it| it.split(' ').next());
        let count: usize = count.expect(&answer.body).parse().unwrap();
        assert!(
            answer.status == 400 && count < 1 << 17,
            "{path}: {answer:#?}"
        );
    }
}

#[test]
fn anthropics_clients_are_told_by_how_much_a_prompt_is_too_long() {
    let server = Server::tiny(Synthetic::llama(), &["--ctx=256"]);
    let request = json!({"messages": [{"role": "user", "content": "hello ".repeat(300)}]});
    let count = server.post("/v1/messages/count_tokens", &request).json()["input_tokens"].take();
    let refusal = server.post("/v1/messages", &request).body;
    let opening = format!("\"prompt is too long: {count} tokens > 256 maximum. ");
    assert!(refusal.contains(&opening), "{refusal}");
}

#[test]
fn json_that_would_swell_is_refused_before_it_is_parsed() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let swelling = format!("{{\"a\": [{}0]}}", "[0],".repeat(200_000));
    let refusal = server.send("POST", COMPLETIONS, &[], swelling.as_bytes());
    refusal.is_refused(413, "so many JSON values");
    let call =
        json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": swelling}});
    let request = json!({"messages": [{"role": "assistant", "tool_calls": [call]}]});
    server
        .post(CHAT, &request)
        .is_refused(413, "so many JSON values");
}

#[test]
fn a_body_that_claims_to_be_huge_is_not_waited_for() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let (mut socket, mut answer) = (TcpStream::connect(&server.address).unwrap(), String::new());
    write!(
        socket,
        "POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n"
    )
    .unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
}

#[test]
fn a_bad_field_is_refused_by_name() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let user = |content: Value| json!([{"role": "user", "content": content}]);
    let schema = |schema: Value| json!({"type": "json_schema", "json_schema": {"schema": schema}});
    let cases = [
        (CHAT, "messages", json!([]), "no message"),
        (
            CHAT,
            "messages",
            json!([{"role": "king"}]),
            "messages[0].role",
        ),
        (
            CHAT,
            "messages",
            user(json!([{"type": "input_audio"}])),
            "audio and files",
        ),
        (
            CHAT,
            "messages",
            user("hello ".repeat(5000).into()),
            "the context holds",
        ),
        (CHAT, "temperature", json!("hot"), "`temperature`"),
        (CHAT, "temperature", json!(1e300), "temperature"),
        (CHAT, "max_tokens", json!(-2), "`max_tokens`"),
        (CHAT, "stop", json!(7), "`stop`"),
        (CHAT, "n", json!(0), "`n`"),
        (CHAT, "n", json!(1_000_000), "1000000 answers"),
        (CHAT, "best_of", json!(2), "only 1"),
        (CHAT, "logit_bias", json!({"5": "much"}), "`logit_bias`"),
        (
            CHAT,
            "logit_bias",
            json!({"999999": 5}),
            "outside the vocabulary",
        ),
        (COMPLETIONS, "suffix", json!("end"), "middle"),
        (
            CHAT,
            "tools",
            json!([{"function": {"name": "f"}}]),
            "cannot call tools",
        ),
        (CHAT, "tool_choice", json!("always"), "expected auto"),
        (
            CHAT,
            "tool_choice",
            json!({"function": {"name": "f"}}),
            "no tool \"f\"",
        ),
        (
            CHAT,
            "response_format",
            schema(json!({"type": "nonsense"})),
            "nonsense",
        ),
        (
            COMPLETIONS,
            "prompt",
            json!([999_999]),
            "outside the vocabulary",
        ),
        (COMPLETIONS, "prompt", json!(["a", 7]), "`prompt`"),
        (CHAT, "echo", json!(true), "`echo`"),
        (EMBEDDINGS, "input", json!([]), "0 texts"),
        (EMBEDDINGS, "input", json!([1, "2"]), "array of strings"),
        (EMBEDDINGS, "dimensions", json!(129), "dimensions"),
    ];
    for (path, field, value, cause) in cases {
        let mut request =
            json!({"messages": user("hi".into()), "prompt": "hi", "input": "hi", "stream": true});
        request[field] = value;
        server.post(path, &request).is_refused(400, cause);
    }
}

#[test]
fn a_full_queue_gets_429_until_its_clients_leave() {
    let server = Server::tireless(&["--queue=1"]);
    let clients = [server.occupy(&endless()), server.occupy(&endless())];
    let ask = || server.post(COMPLETIONS, &json!({"prompt": "hi", "max_tokens": 1}));
    let refused = ask();
    refused.is_refused(429, "already has 2 requests");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(server.send("GET", "/health", &[], b"").status, 200);

    drop(clients);
    let answers = std::iter::repeat_with(ask).take(10_000);
    assert_eq!(
        answers
            .map(|answer| answer.status)
            .find(|&status| status != 429),
        Some(200)
    );
}
