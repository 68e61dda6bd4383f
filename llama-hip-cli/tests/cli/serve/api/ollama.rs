//! Ollama's context, options and models.

use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::command::file;
use crate::serve::server::{Answer, Server, eventually};

const CHAT: &str = "/api/chat";

/// Two system messages, one of them amid `turns` others, and a question.
fn chat(turns: usize, options: Value) -> Value {
    let turn = |turn| json!({"role": (["user", "assistant"][turn % 2]), "content": "hello world"});
    let mut messages = Vec::from_iter((0..=turns).map(turn));
    messages.insert(0, json!({"role": "system", "content": "cat"}));
    messages.insert(3, json!({"role": "system", "content": "dog"}));
    json!({"messages": messages, "options": options, "stream": false})
}

fn count(server: &Server, request: &Value) -> u64 {
    let counted = server
        .post("/v1/chat/completions/input_tokens", request)
        .json();
    counted["input_tokens"].as_u64().unwrap()
}

#[track_caller]
fn assert_refused(answer: &Answer, status: u16, words: &str) {
    let body: Value = serde_json::from_str(&answer.body).unwrap();
    assert_eq!(answer.status, status, "{body}");
    assert!(body["error"].as_str().unwrap().contains(words), "{body}");
}

#[test]
fn a_chat_that_fits_is_read_whole_whatever_its_num_ctx() {
    let server = Server::tiny(Synthetic::llama(), &["--ctx=256"]);
    for options in [json!({}), json!({"num_ctx": 64}), json!({"num_ctx": 32768})] {
        let request = chat(20, options);
        let (tokens, answer) = (count(&server, &request), server.post(CHAT, &request).json());
        assert!((200..250).contains(&tokens), "{tokens}");
        assert_eq!(answer["prompt_eval_count"], tokens);
        assert_eq!(answer.get("omitted_messages"), None);
    }
}

#[test]
fn a_cut_keeps_each_system_message_and_says_what_went() {
    let server = Server::tiny(Synthetic::llama(), &["--ctx=256", "-n2"]);
    let mut request = chat(60, json!({"num_ctx": 256}));
    let answer = server.post(CHAT, &request).json();
    let omitted = answer["omitted_messages"].as_u64().unwrap();

    request["stream"] = true.into();
    let lines = server.post(CHAT, &request).body;
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(last["omitted_messages"], omitted);

    let mut turns = 0;
    request["messages"]
        .as_array_mut()
        .unwrap()
        .retain(|message| {
            turns += u64::from(message["role"] != "system");
            message["role"] == "system" || turns > omitted
        });
    assert_eq!(answer["prompt_eval_count"], count(&server, &request));
    #[cfg(unix)]
    assert!(
        server
            .log()
            .contains(&format!(" omitted_messages={omitted}"))
    );
}

#[test]
fn nothing_is_cut_to_a_context_below_num_ctx() {
    let models = [Synthetic::llama(), Synthetic::llama().context_length(256)];
    let server = Server::several(models, &["--ctx=256", "-n2"]);
    let mut request = chat(60, json!({"num_ctx": 1024}));
    request["prompt"] = "hello ".repeat(300).into();
    request["model"] = "a".into();
    for path in [CHAT, "/api/generate", "/api/embed"] {
        assert_refused(&server.post(path, &request), 400, "--ctx");
    }
    // Ollama too gives a model no more than it was trained for.
    request["model"] = "b".into();
    assert!(server.post(CHAT, &request).json()["omitted_messages"].is_u64());
    assert_eq!(
        server.post("/api/embed", &request).json()["prompt_eval_count"],
        256
    );
}

#[test]
fn each_listing_gives_the_context_that_is_served_before_and_after_a_load() {
    for (flag, long) in [("--parallel=1", 32768), ("--ctx=300", 300)] {
        let models = [
            Synthetic::llama().context_length(32768),
            Synthetic::encoder(),
        ];
        let server = Server::several(models, &[flag]);
        for (index, (name, family, tokens)) in [("a", "llama", long), ("b", "bert", 128)]
            .into_iter()
            .enumerate()
        {
            let request = json!({"model": name});
            for _ in ["before", "after"] {
                let shown = server.post("/api/show", &request).json();
                assert_eq!(
                    shown["model_info"][format!("{family}.context_length")],
                    tokens
                );
                let parameters = shown["parameters"].as_str().unwrap().split_whitespace();
                assert_eq!(Vec::from_iter(parameters), ["num_ctx", &tokens.to_string()]);
                assert_eq!(
                    server.get("/v1/models").json()["data"][index]["max_model_len"],
                    tokens
                );
                server.post("/api/generate", &request).json();
            }
            assert_eq!(
                server.get("/api/ps").json()["models"][index]["context_length"],
                tokens
            );
        }
    }
}

#[test]
fn a_model_is_shown_with_the_template_that_it_is_served_with() {
    let config = file(json!({"chat_template": TOOL_TEMPLATE}).to_string());
    let server = Server::tiny(
        Synthetic::llama(),
        &["--template", config.to_str().unwrap()],
    );
    let shown = server.post("/api/show", &json!({})).json();
    assert_eq!(
        shown["capabilities"],
        json!(["completion", "tools", "thinking"])
    );
    assert_eq!(shown["template"], TOOL_TEMPLATE);
}

#[test]
fn a_served_model_can_be_pulled_from_a_version_that_codex_takes() {
    let server = Server::several([Synthetic::llama(), Synthetic::llama()], &[]);
    let version = server.get("/api/version").json()["version"].take();
    let parts = version.as_str().unwrap().split('.');
    assert!(
        parts
            .map(|part| part.parse::<u32>().unwrap())
            .ge([0, 13, 4])
    );
    for stream in [true, false] {
        let pulled = server.post("/api/pull", &json!({"model": "b:latest", "stream": stream}));
        assert_eq!(pulled.body, "{\"status\":\"success\"}\n");
    }
    assert_refused(
        &server.post("/api/pull", &json!({"model": "c"})),
        404,
        "not found",
    );
    assert_eq!(server.model(1)["state"], "unloaded");
}

#[test]
fn an_option_is_skipped_only_if_ollama_skips_it() {
    let server = Server::tiny(Synthetic::llama(), &["-n6", "--ignore-eos"]);
    let ask = |options| server.post(CHAT, &chat(2, options));
    let unknown = json!({"mirostat": 2, "mirostat_tau": 5, "tfs_z": 0.9, "penalize_newline": true, "top_a": 1});
    assert_eq!(
        ask(unknown).json()["message"],
        ask(json!({})).json()["message"]
    );
    assert_refused(&ask(json!({"typical_p": 0.7})), 400, "typical_p");
    assert_refused(&ask(json!({"num_ctx": "big"})), 400, "num_ctx");
    let raw = json!({"prompt": "hi", "raw": true, "system": "rules"});
    assert_refused(&server.post("/api/generate", &raw), 400, "`system`");
}

#[test]
fn keep_alive_sets_how_long_a_model_stays() {
    let server = Server::tiny(Synthetic::llama(), &["-n2", "--idle-timeout=1h"]);
    let ask = |path, time: Value| server.post(path, &json!({"prompt": "hi", "keep_alive": time}));
    let expiry = |time| {
        assert_eq!(ask("/api/generate", time).status, 200);
        let date = server.get("/api/ps").json()["models"][0]["expires_at"].take();
        date.as_str().unwrap().to_owned()
    };
    let dates = [json!(600), json!("30m"), json!("2h30m"), json!(-1)].map(expiry);
    assert!(
        dates.is_sorted_by(|earlier, later| earlier < later),
        "{dates:?}"
    );
    assert!(expiry(json!("-1m")) >= dates[3]);
    for (path, time) in [("/api/generate", json!(0)), ("/api/embed", json!("1ms"))] {
        let answer = ask(path, time);
        assert!(
            answer.status == 200 && !answer.body.contains("\"error\""),
            "{answer:?}"
        );
        eventually(|| (server.model(0)["state"] == "unloaded").then_some(()));
    }
    assert_refused(&ask("/api/generate", json!("soon")), 400, "keep_alive");
}
