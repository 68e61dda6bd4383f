//! The paths of llama.cpp's own server.

use serde_json::{Value, json};
use tests::Synthetic;

use crate::serve::server::{Answer, CHAT, COMPLETIONS, Server};

const FLAGS: &[&str] = &["-n6", "--ignore-eos", "--parallel=1"];

fn events(stream: &Answer) -> Vec<Value> {
    let data = stream
        .body
        .lines()
        .filter_map(|line| line.strip_prefix("data: "));
    data.map(|data| serde_json::from_str(data).unwrap())
        .collect()
}

#[test]
fn a_path_without_v1_has_the_same_answer_and_access() {
    let server = Server::tiny(Synthetic::llama(), &[FLAGS, &["--api-key=key"]].concat());
    let request = json!({"messages": [{"role": "user", "content": "hi"}], "input": "hi"});
    let key = [("authorization", "Bearer key")];
    let post = |path: &str| {
        server
            .send("POST", path, &key, request.to_string().as_bytes())
            .json()
    };
    let chat = post(CHAT);
    assert_eq!(post("/chat/completions")["choices"], chat["choices"]);
    assert_eq!(
        post("/responses")["output"][0]["content"][0]["text"],
        chat["choices"][0]["message"]["content"]
    );
    for path in [
        "/chat/completions",
        "/v1/chat/completions",
        "/responses",
        "/v1/responses",
    ] {
        let counted = post(&format!("{path}/input_tokens"));
        assert_eq!(counted["input_tokens"], chat["usage"]["prompt_tokens"]);
        assert_eq!(server.post(path, &request).status, 401);
    }
    let get = |path| server.send("GET", path, &key, b"").json();
    assert_eq!(get("/models"), get("/v1/models"));
    assert_eq!(server.get("/props").status, 401);
    assert_eq!(server.get("/v1/health").json(), json!({"status": "ok"}));
}

#[test]
fn an_answer_has_a_fingerprint_and_timings() {
    let server = Server::tiny(Synthetic::llama(), FLAGS);
    let mut request = json!({"prompt": [1, 2, 3]});
    let whole = server.post(COMPLETIONS, &request).json();
    request["stream"] = true.into();
    let last = server.post(COMPLETIONS, &request).chunks().pop().unwrap();
    for (answer, counts) in [(whole, [0, 3, 6]), (last, [2, 1, 6])] {
        assert_eq!(
            answer["system_fingerprint"],
            concat!("llama-hip-", env!("CARGO_PKG_VERSION"))
        );
        let timings = &answer["timings"];
        assert_eq!(
            ["cache_n", "prompt_n", "predicted_n"].map(|name| timings[name].clone()),
            counts
        );
        assert!(timings["predicted_per_second"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn a_native_completion_is_the_same_whole_streamed_and_in_a_list() {
    let server = Server::tiny(Synthetic::llama().context_length(256), FLAGS);
    let mut request = json!({"prompt": "hello", "n_predict": 4});
    let text = server.post(COMPLETIONS, &request).json()["choices"][0]["text"].take();
    (request["n_probs"], request["return_tokens"]) = (2.into(), true.into());
    let whole = server.post("/completions", &request).json();
    assert_eq!(
        [&whole["content"], &whole["stop_type"]],
        [&text, &json!("limit")]
    );
    assert_eq!(
        whole["completion_probabilities"][3]["top_logprobs"][0]["id"],
        whole["tokens"][3]
    );

    request["stream"] = true.into();
    let events = events(&server.post("/completion", &request));
    assert_eq!(
        String::from_iter(
            events
                .iter()
                .map(|event| event["content"].as_str().unwrap())
        ),
        text
    );
    let tokens = events
        .iter()
        .flat_map(|event| event["tokens"].as_array().unwrap().clone());
    assert_eq!(Value::from_iter(tokens), whole["tokens"]);
    assert_eq!(
        events.iter().position(|event| event["stop"] == true),
        Some(events.len() - 1)
    );

    let list = json!({"prompt": ["cat", {"prompt_string": "hello"}], "n_predict": 4, "stop": text});
    let second = server.post("/completion", &list).json()[1].take();
    assert_eq!(
        [&second["stop_type"], &second["stopping_word"]],
        [&json!("word"), &text]
    );
    assert_eq!(whole["truncated"], false);
    let full = json!({"prompt": vec![7; 254]});
    assert_eq!(server.post("/completion", &full).json()["truncated"], true);
    let picture = json!({"prompt": {"prompt_string": "a", "multimodal_data": ["AAAA"]}});
    server
        .post("/completion", &picture)
        .is_refused(400, "`prompt`");
}

#[test]
fn a_text_becomes_tokens_and_comes_back() {
    let server = Server::tiny(Synthetic::sentencepiece_llama(), FLAGS);
    let tokens = |request| server.post("/tokenize", &request).json()["tokens"].take();
    assert_eq!(tokens(json!({"content": "</s>"})), json!([2]));
    assert_eq!(
        tokens(json!({"content": "</s>", "add_special": true})),
        json!([1, 2])
    );
    let content = "the </s> 猫";
    let plain = tokens(json!({"content": content, "parse_special": false}));
    assert!(!plain.as_array().unwrap().contains(&json!(2)));
    assert_eq!(
        server.post("/detokenize", &json!({"tokens": plain})).json()["content"],
        content
    );

    let spelt = tokens(json!({"content": "cat é", "with_pieces": true}));
    let pieces = spelt
        .as_array()
        .unwrap()
        .iter()
        .map(|token| token["piece"].clone());
    assert_eq!(
        Value::from_iter(pieces),
        json!([" cat", " ", [0xc3], [0xa9]])
    );
    server
        .post("/detokenize", &json!({"tokens": [99_999]}))
        .is_refused(400, "99999");
}

#[test]
fn a_template_is_applied_as_for_a_chat() {
    let server = Server::tiny(Synthetic::llama(), FLAGS);
    let mut request = json!({"messages": [{"role": "user", "content": "hi"}]});
    let turn = "<|im_start|>user\nhi<|im_end|>\n";
    let open = server.post("/apply-template", &request).json();
    assert_eq!(open["prompt"], format!("{turn}<|im_start|>assistant\n"));
    assert_eq!(
        server.post("/completion", &open).json()["content"],
        server.post(CHAT, &request).json()["choices"][0]["message"]["content"]
    );
    request["add_generation_prompt"] = false.into();
    assert_eq!(
        server.post("/apply-template", &request).json()["prompt"],
        turn
    );
}

#[test]
fn props_describe_the_named_model_without_loading_it() {
    let models = [Synthetic::llama(), Synthetic::llama().context_length(512)];
    let server = Server::several(models, FLAGS);
    let props = server.get("/props?model=b").json();
    let settings = &props["default_generation_settings"];
    assert_eq!(
        [
            &settings["n_ctx"],
            &settings["params"]["n_predict"],
            &props["total_slots"]
        ],
        [512, 6, 1]
    );
    assert_eq!(props["chat_template"], tests::CHATML);
    assert_eq!(server.model(1)["state"], "unloaded");
    server.get("/props").is_refused(404, "names no `model`");
}
