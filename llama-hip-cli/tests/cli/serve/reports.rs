//! `/metrics` and the log.

use serde_json::json;
use tests::Synthetic;

use super::server::{COMPLETIONS, Server};

#[test]
fn each_request_is_counted_and_logged_once_without_its_text() {
    let server = Server::tiny(Synthetic::llama(), &["--alias=a\"b", "--parallel=1"]);
    let request = json!({"prompt": "my secret", "max_tokens": 5, "ignore_eos": true});
    let usage = [(); 2].map(|()| server.post(COMPLETIONS, &request).json()["usage"].take());
    server
        .post(COMPLETIONS, &json!({"prompt": "my secret ".repeat(9999)}))
        .is_refused(400, "context");

    let metrics = server.get("/metrics").body;
    for (name, labels, value) in [
        ("requests_total", ",outcome=\"ok\"", &json!(2)),
        (
            "requests_total",
            ",outcome=\"context_length_exceeded\"",
            &json!(1),
        ),
        ("requests_waiting", "", &json!(0)),
        ("generated_tokens_total", "", &json!(10)),
        (
            "cached_tokens_total",
            "",
            &usage[1]["prompt_tokens_details"]["cached_tokens"],
        ),
        (
            "time_to_first_token_seconds_bucket",
            ",le=\"+Inf\"",
            &json!(2),
        ),
        ("restarts_total", "", &json!(0)),
    ] {
        let line = format!("llama_hip_{name}{{model=\"a\\\"b\"{labels}}} {value}");
        assert!(
            metrics.lines().any(|found| found == line),
            "no {line} in {metrics}"
        );
    }

    let log = server.log();
    let lines = Vec::from_iter(
        log.lines()
            .filter(|line| line.starts_with("POST /v1/completions")),
    );
    assert!(
        lines.len() == 3 && lines[0].contains(" 200 ") && lines[0].contains("generated=5"),
        "{log}"
    );
    assert!(!log.contains("secret"), "{log}");
}

#[test]
fn without_the_key_health_names_no_model() {
    let server = Server::tiny(Synthetic::llama(), &["--api-key=key"]);
    assert_eq!(server.get("/health").json(), json!({"status": "ok"}));
    assert_eq!(server.get("/metrics").status, 401);
    let health = server
        .send("GET", "/health", &[("x-api-key", "key")], b"")
        .json();
    assert_eq!(health["models"][0]["state"], "ready");
}
