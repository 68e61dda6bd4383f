//! Several models: their names and settings, and how they come and go.

mod eviction;

use serde_json::{Value, json};
use tests::Synthetic;

use super::server::{COMPLETIONS, Server, endless, eventually, short};
use crate::command::{Finish, llama_hip};

fn three() -> [Synthetic; 3] {
    [1, 2, 3].map(|seed| Synthetic::llama().seed(seed))
}

fn states(server: &Server) -> Vec<Value> {
    (0..3)
        .map(|index| server.model(index)["state"].take())
        .collect()
}

#[test]
fn a_request_chooses_and_loads_its_model_and_can_name_nothing_else() {
    let server = Server::several(three(), &[]);
    assert_eq!(states(&server), ["unloaded"; 3]);
    let [_, alone, _] = three();
    assert_eq!(
        server.ask("B:latest"),
        Server::tiny(alone, &[]).ask("any name")
    );
    assert_eq!(states(&server), ["unloaded", "ready", "unloaded"]);
    assert_ne!(server.ask("a"), server.ask("b"));

    let path = Synthetic::llama().file();
    for name in ["d", "hf:owner/repo", path.to_str().unwrap()] {
        server
            .post(COMPLETIONS, &short(name))
            .is_refused(404, "name one of a, b, c");
    }
    server
        .post(COMPLETIONS, &json!({"prompt": "hi"}))
        .is_refused(404, "names no `model`");
    assert_eq!(server.get("/v1/models").json()["data"][2]["id"], "c");
    assert_eq!(
        server.post("/api/show", &json!({"name": "c"})).json()["details"]["family"],
        "llama"
    );
    server.get("/v1/models/d").is_refused(404, "not found");
}

#[test]
fn the_least_recently_used_gives_way_to_a_count_or_to_memory() {
    let one = Server::several(three(), &["--ctx=512", "--prompt-cache=0"]);
    one.ask("a");
    let bytes = one.get("/api/ps").json()["models"][0]["size"]
        .as_u64()
        .unwrap();
    for limit in [
        "--max-loaded=2".into(),
        format!("--total-memory={}", bytes * 5 / 2),
    ] {
        let server = Server::several(three(), &["--ctx=512", "--prompt-cache=0", &limit]);
        for name in ["a", "b", "a", "c"] {
            server.ask(name);
        }
        assert_eq!(states(&server), ["ready", "unloaded", "ready"], "{limit}");
    }
}

#[test]
fn an_idle_model_is_unloaded_and_a_busy_one_is_not() {
    let models = three().map(|model| model.context_length(1 << 17));
    let server = Server::several(
        models,
        &["--idle-timeout=300ms", "--parallel=1", "--ctx=131072"],
    );
    let mut request = endless();
    request["model"] = "a".into();
    let _busy = server.occupy(&request);
    let answer = server.ask("b");
    eventually(|| (states(&server) == ["ready", "unloaded", "unloaded"]).then_some(()));
    assert_eq!(server.ask("b"), answer);
}

#[test]
fn a_model_that_is_always_busy_starves_no_other() {
    let server = Server::several(three(), &["--max-loaded=1"]);
    let (expected, is_done) = (
        ["a", "b"].map(|name| server.ask(name)),
        std::sync::OnceLock::new(),
    );
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while is_done.get().is_none() {
                    assert_eq!(server.ask("a"), expected[0]);
                }
            });
        }
        let answers = [(); 5].map(|()| server.post(COMPLETIONS, &short("b")));
        is_done.set(()).unwrap();
        for answer in answers {
            assert_eq!(answer.json()["choices"][0]["text"], expected[1]);
        }
    });
}

#[test]
fn a_file_gives_each_model_its_settings_however_it_is_saved() {
    let folder = tempfile::TempDir::with_prefix("我的 config").unwrap();
    Synthetic::llama()
        .write(folder.path().join("a model.gguf"))
        .unwrap();
    let text = "threads = 1\nmax-tokens = 1\nignore_eos = true\n\n[models.top]\nmodel = 'a model.gguf'\n\n\
                [models.\"own.1\"]\nmodel = 'a model.gguf'\nmax-tokens = 3\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let config = folder.path().join("serve.toml");
    for (bytes, flags, expected) in [
        (windows.into_bytes(), &[][..], [1, 3]),
        (wide, &["-n2"], [2, 3]),
    ] {
        std::fs::write(&config, bytes).unwrap();
        let server = Server::spawn(llama_hip("serve").arg("--config").arg(&config).args(flags));
        let length = |name| {
            server
                .post(COMPLETIONS, &json!({"model": name, "prompt": "hi"}))
                .json()["usage"]["completion_tokens"]
                .take()
        };
        assert_eq!(["top", "own.1"].map(length), expected);
    }

    std::fs::write(&config, text.replace("= 3", "= 'many'")).unwrap();
    let refused = llama_hip("serve").arg("--config").with(&[&config]);
    assert_eq!(refused.code, Some(2));
    assert!(
        refused
            .stderr
            .contains("the model \"own.1\": invalid value 'many'"),
        "{refused:#?}"
    );
}
