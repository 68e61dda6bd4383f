//! The API key, and the checks of Host and Origin.

use tests::Synthetic;

use super::server::{CHAT, Server};
use crate::command::{Finish, file, greedy};

#[test]
fn a_key_guards_everything_but_health() {
    let server = Server::tiny(Synthetic::llama(), &["--api-key=secret"]);
    let models = |value| server.send("GET", "/v1/models", &[("Authorization", value)], b"");
    for wrong in [
        "",
        "secret",
        "Bearer ",
        "Bearer secre",
        "Bearer secrets",
        "Bearer SECRET",
    ] {
        models(wrong).is_refused(401, "API key");
    }
    server
        .send("POST", CHAT, &[], b"{}")
        .is_refused(401, "API key");
    assert_eq!(
        (
            models("Bearer secret").status,
            models("bearer  secret").status
        ),
        (200, 200)
    );
    assert_eq!(
        server.send("GET", "/health", &[], b"").json()["status"],
        "ok"
    );
}

#[test]
fn foreign_hosts_and_origins_are_refused_unless_allowed() {
    let (host, origin) = (
        ("Host", "other.example"),
        ("Origin", "https://other.example"),
    );
    let strict = Server::tiny(Synthetic::llama(), &[]);
    assert!(strict.address.starts_with("127.0.0.1:"));
    strict
        .send("GET", "/health", &[host], b"")
        .is_refused(403, "--allow-host");
    for method in ["POST", "OPTIONS"] {
        let refused = strict.send(method, CHAT, &[origin], b"");
        refused.is_refused(403, "--allow-origin");
        assert!(!refused.headers.contains_key("access-control-allow-origin"));
    }

    let flags = [
        "--allow-host=Other.example",
        "--allow-origin=https://other.example/",
        "--api-key=k",
    ];
    let open = Server::tiny(Synthetic::llama(), &flags);
    let asked = ("Access-Control-Request-Headers", "authorization");
    let preflight = open.send("OPTIONS", CHAT, &[host, origin, asked], b"");
    assert_eq!(preflight.status, 204);
    assert_eq!(preflight.headers["access-control-allow-headers"], asked.1);
    assert_eq!(preflight.headers["access-control-allow-origin"], origin.1);
    assert_eq!(
        open.send("GET", "/health", &[host, origin], b"").status,
        200
    );
}

#[test]
fn a_taken_port_an_empty_key_or_a_broken_template_stops_the_start() {
    let (model, taken) = (
        Synthetic::llama().file(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let port = taken.local_addr().unwrap().port().to_string();
    greedy("serve", &model)
        .with(&["--port", &port])
        .fails_with("cannot listen");
    assert_eq!(
        greedy("serve", &model)
            .with(&["--port", &port, "--api-key="])
            .code,
        Some(2)
    );
    let broken = greedy("serve", &model)
        .args(["--port=0", "--template"])
        .with(&[file("{% for %}")]);
    broken.fails_with("template");
}
