//! Which model is evicted, and for which.

use std::io::{BufRead, BufReader, Read};

use serde_json::Value;
use tests::Synthetic;

use super::{states, three};
use crate::command::{file, greedy, llama_hip};
use crate::serve::server::{COMPLETIONS, Server, endless, eventually, short};

fn endless_for(model: &str) -> Value {
    let mut request = endless();
    request["model"] = model.into();
    request
}

#[test]
fn the_first_to_fall_idle_gives_way_and_the_other_takes_requests_meanwhile() {
    let models = three().map(|model| model.context_length(1 << 16));
    let server = Server::several(models, &["--max-loaded=2", "--parallel=2", "--ctx=65536"]);
    for (busy, leaving, next, expected) in [
        ("a", "b", 2, ["ready", "unloaded", "ready"]),
        ("c", "a", 1, ["unloaded", "ready", "ready"]),
    ] {
        let [_busy, leaving] = [busy, leaving].map(|name| server.occupy(&endless_for(name)));
        let (mut waiting, mut answer) =
            (server.begin(&short(["a", "b", "c"][next])), String::new());
        eventually(|| (server.model(next)["state"] == "loading").then_some(()));
        for _ in 0..10 {
            server.ask(busy);
        }
        drop(leaving);
        waiting.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        assert_eq!(states(&server), expected);
    }
}

#[test]
fn a_model_that_can_never_load_evicts_none() {
    let (sound, damaged) = (Synthetic::llama().file(), file("GGUF, and no more"));
    let unknown = Synthetic::llama()
        .set("general.architecture", "unheard-of")
        .file();
    let template = file("{% if %}");
    let cases = [
        ("damaged", &damaged, String::new()),
        ("unknown", &unknown, String::new()),
        ("huge", &sound, "ctx = 1000000".into()),
        (
            "garbled",
            &sound,
            format!("template = '{}'", template.display()),
        ),
        (
            "undrafted",
            &sound,
            format!("draft = '{}'", damaged.display()),
        ),
    ];
    let table = |(name, path, more): &(_, &tempfile::TempPath, _)| {
        format!("[models.{name}]\nmodel = '{}'\n{more}\n", path.display())
    };
    let config = file(String::from_iter(cases.iter().map(table)));
    // With room for two, only memory is short.
    for count in ["--max-loaded=1", "--max-loaded=2"] {
        let flags = [
            "--alias=sound",
            "--total-memory=400MiB",
            "--prompt-cache=0",
            "--ctx=256",
            count,
        ];
        let server = Server::spawn(
            greedy("serve", &sound)
                .args(flags)
                .arg("--config")
                .arg(&config),
        );
        server.ask("sound");
        let before = server.model(0);
        for (name, ..) in &cases {
            server.post(COMPLETIONS, &short(name)).is_refused(503, "");
            assert_eq!(server.model(0), before, "{name}");
        }
    }
}

#[test]
fn of_two_models_on_one_rpc_server_the_idle_one_gives_way() {
    struct Peer(std::process::Child);
    impl Drop for Peer {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let (cache, mut command) = (tempfile::tempdir().unwrap(), llama_hip("rpc-server"));
    command
        .env("LLAMA_HIP_CACHE", cache.path())
        .args(["--device=cpu", "--threads=1", "--port=0"]);
    let mut peer = Peer(command.spawn().unwrap());
    let mut log = BufReader::new(peer.0.stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    let port = log
        .find_map(|line| Some(line.strip_prefix("listening on 127.0.0.1:")?.to_owned()))
        .unwrap();
    std::thread::spawn(move || log.count());

    let files = three().map(|model| model.file());
    let table = |index: usize, host: &str| {
        format!(
            "[models.{index}]\nmodel = '{}'\nrpc = '{host}:{port}'\n",
            files[index].display()
        )
    };
    let config = file(table(1, "127.0.0.1") + &table(2, "localhost"));
    let server = Server::spawn(
        greedy("serve", &files[0])
            .args(["--alias=0", "--ctx=256", "--config"])
            .arg(&config),
    );
    let [_, first, _] = ["0", "1", "2"].map(|name| server.ask(name));
    assert_eq!(states(&server), ["ready", "unloaded", "ready"]);
    assert_eq!(server.ask("1"), first);
}
