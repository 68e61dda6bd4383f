//! The endpoints' answers.

mod histories;
mod llama_server;
mod ollama;

use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE, smollm2};

use super::server::{CHAT, COMPLETIONS, EMBEDDINGS, Server};
use crate::command::{Finish, file, greedy};

fn hello() -> Value {
    json!({"messages": [{"role": "user", "content": "hello"}], "max_tokens": 12, "ignore_eos": true})
}

#[test]
fn a_chat_is_the_same_whole_streamed_and_from_run() {
    let model = Synthetic::llama().file();
    let expected = greedy("run", &model)
        .with(&["--json", "-n12", "--ignore-eos", "hello"])
        .json();
    let (server, mut request) = (
        Server::start(&model, &["--alias=tiny", "--parallel=1"]),
        hello(),
    );

    let whole = server.post(CHAT, &request).json();
    assert_eq!(
        (&whole["object"], &whole["model"]),
        (&json!("chat.completion"), &json!("tiny"))
    );
    assert_eq!(
        whole["choices"][0]["message"],
        json!({"role": "assistant", "content": expected["text"]})
    );
    assert_eq!(whole["choices"][0]["finish_reason"], "length");
    assert_eq!(
        whole["usage"]["prompt_tokens"],
        expected["prompt_tokens"].as_array().unwrap().len()
    );

    request["messages"][0]["content"] = json!([{"type": "text", "text": "hello"}]);
    request["stream"] = true.into();
    request["stream_options"] = json!({"include_usage": true});
    let stream = server.post(CHAT, &request);
    assert_eq!(stream.streamed("/delta/content"), expected["text"]);
    assert_eq!(
        stream.streamed("/delta/role") + &stream.streamed("/finish_reason"),
        "assistantlength"
    );
    let usage = stream.chunks().pop().unwrap()["usage"].take();
    assert_eq!(usage["completion_tokens"], 12);
    assert!(
        usage["prompt_tokens_details"]["cached_tokens"]
            .as_u64()
            .unwrap()
            > 0
    );
}

#[test]
fn a_completion_takes_text_or_tokens_and_each_sampling_field() {
    let model = Synthetic::llama().file();
    let flags = ["--raw", "--json", "-n12", "--ignore-eos", "hello"];
    let expected = greedy("run", &model).with(&flags).json();
    let server = Server::start(&model, &["--max-tokens=12", "--ignore-eos"]);
    let text =
        |request: Value| server.post(COMPLETIONS, &request).json()["choices"][0]["text"].take();
    let tokens = &expected["prompt_tokens"];
    for prompt in [
        json!("hello"),
        json!(["hello"]),
        json!(tokens),
        json!([tokens]),
    ] {
        assert_eq!(
            text(json!({"prompt": prompt, "stop": null, "n": 1})),
            expected["text"]
        );
    }
    let hot = |field: &str, value: f64| {
        text(json!({"prompt": "hello", "temperature": 5, "seed": -2, field: value}))
    };
    assert_ne!(hot("top_p", 1.0), expected["text"]);
    assert_eq!(hot("top_p", 1.0), hot("top_p", 1.0));
    assert_eq!(hot("top_p", 0.0), expected["text"]);
    assert_eq!(hot("min_p", 1.0), expected["text"]);
    assert_eq!(
        text(json!({"prompt": "hello", "temperature": 5, "top_k": 1})),
        expected["text"]
    );
    assert_ne!(
        text(json!({"prompt": "hello", "repeat_penalty": 0.01})),
        expected["text"]
    );
    let first = expected["text"].as_str().unwrap().chars().next().unwrap();
    assert_eq!(text(json!({"prompt": "hello", "stop": first})), "");
}

#[test]
fn a_named_tool_is_called_whole_and_streamed() {
    let template = file(TOOL_TEMPLATE);
    let server = Server::start(&smollm2(), &["--template", template.to_str().unwrap()]);
    let tool = |name| {
        let city = json!({"city": {"type": "string"}});
        let parameters = json!({"type": "object", "properties": city, "required": ["city"]});
        json!({"type": "function", "function": {"name": name, "parameters": parameters}})
    };
    let mut request = json!({
        "messages": [{"role": "user", "content": "Get the weather in Oslo."}],
        "reasoning_effort": "none",
        "tools": [tool("time"), tool("weather")],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "max_completion_tokens": 100,
    });
    let choice = server.post(CHAT, &request).json()["choices"][0].take();
    assert_eq!(choice["finish_reason"], "tool_calls", "{choice}");
    let function = &choice["message"]["tool_calls"][0]["function"];
    let arguments = function["arguments"].as_str().unwrap();
    assert_eq!(function["name"], "weather");
    assert_eq!(
        serde_json::from_str::<Value>(arguments).unwrap(),
        json!({"city": "Oslo"})
    );

    request["stream"] = true.into();
    let stream = server.post(CHAT, &request);
    assert_eq!(
        stream.streamed("/delta/tool_calls/0/function/name"),
        "weather"
    );
    assert_eq!(
        stream.streamed("/delta/tool_calls/0/function/arguments"),
        arguments
    );
    assert_eq!(stream.streamed("/finish_reason"), "tool_calls");
}

#[test]
fn a_response_format_holds_and_reasoning_comes_apart() {
    let server = Server::tiny(Synthetic::llama().chat_template(TOOL_TEMPLATE), &[]);
    let message = |field: &str, value: Value| {
        let mut request = hello();
        request[field] = value;
        server.post(CHAT, &request).json()["choices"][0]["message"].take()
    };
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": [7]}}});
    assert_eq!(message("response_format", format)["content"], "[7]");
    let object = message("response_format", json!({"type": "json_object"}));
    assert!(object["content"].as_str().unwrap().starts_with('{'));
    let thought = message("chat_template_kwargs", json!({"think_first": true}));
    assert!(
        thought["reasoning_content"].is_string() && thought["content"] == "",
        "{thought}"
    );
}

#[test]
fn log_probabilities_come_in_each_endpoints_form() {
    let (server, mut request) = (Server::tiny(Synthetic::llama(), &[]), hello());
    (request["logprobs"], request["top_logprobs"]) = (true.into(), 2.into());
    let last = server.post(CHAT, &request).json()["choices"][0]["logprobs"]["content"][11].take();
    assert_eq!(last["bytes"], last["top_logprobs"][0]["bytes"]);
    assert!(
        last["logprob"].as_f64().unwrap() > last["top_logprobs"][1]["logprob"].as_f64().unwrap()
    );

    request["stream"] = true.into();
    request["grammar"] = r#"root ::= [a-z]+"#.into();
    let chunks = server.post(CHAT, &request).chunks();
    assert!(chunks.len() > 3);
    for choice in chunks[1..chunks.len() - 1]
        .iter()
        .map(|chunk| &chunk["choices"][0])
    {
        let entries = choice["logprobs"]["content"].as_array().unwrap();
        let spelt = String::from_iter(entries.iter().map(|entry| entry["token"].as_str().unwrap()));
        assert_eq!(choice["delta"]["content"], spelt);
    }

    let request = json!({"prompt": "hello", "max_tokens": 2, "logprobs": 1});
    let logprobs = server.post(COMPLETIONS, &request).json()["choices"][0]["logprobs"].take();
    let first = logprobs["tokens"][0].as_str().unwrap();
    assert_eq!(
        logprobs["top_logprobs"][0][first],
        logprobs["token_logprobs"][0]
    );
    assert_eq!(logprobs["text_offset"], json!([0, first.chars().count()]));
}

/// As lm-evaluation-harness asks: lists of tokens, and one more token or none.
#[test]
fn an_echo_scores_the_prompt_whole_and_streamed() {
    let server = Server::tiny(Synthetic::llama(), &[]);
    let choices = |request: &Value| server.post(COMPLETIONS, request).json()["choices"].take();
    let prompts = [Vec::from_iter((0..50).map(|it| 97 + it % 26)), vec![104]];
    for tokens in [0, 1] {
        let mut request = json!({"prompt": prompts, "echo": true, "logprobs": 1, "max_tokens": tokens, "temperature": 0});
        for (choice, prompt) in choices(&request).as_array().unwrap().iter().zip(&prompts) {
            let text = String::from_utf8(prompt.clone()).unwrap();
            let scores = choice["logprobs"]["token_logprobs"].as_array().unwrap();
            assert!(choice["text"].as_str().unwrap().starts_with(&text));
            assert_eq!(scores.len(), prompt.len() + tokens);
            assert!(scores[0].is_null() && choice["logprobs"]["top_logprobs"][0].is_null());
            assert!(scores[1..].iter().all(|it| it.as_f64().unwrap() < 0.0));
        }
        request["prompt"] = json!(prompts[0]);
        let whole = choices(&request)[0].take();
        request["stream"] = true.into();
        let chunks = server.post(COMPLETIONS, &request).chunks();
        let parts = || chunks.iter().map(|chunk| &chunk["choices"][0]);
        let scores = parts().filter_map(|it| it["logprobs"]["token_logprobs"].as_array());
        assert_eq!(
            json!(Vec::from_iter(scores.flatten())),
            whole["logprobs"]["token_logprobs"]
        );
        assert_eq!(
            String::from_iter(parts().filter_map(|it| it["text"].as_str())),
            whole["text"]
        );
    }
    let plain = choices(&json!({"prompt": "hello", "echo": true, "max_tokens": 0}));
    assert!(plain[0]["text"] == "hello" && plain[0]["logprobs"].is_null());
}

#[test]
fn each_apis_field_limits_reasoning_and_dry_ends_a_loop() {
    let model = Synthetic::saying("<think>\nOne, two, three, four, five, six.\n</think>\nAgain")
        .endlessly();
    let server = Server::tiny(model.chat_template(TOOL_TEMPLATE), &[]);
    let ask = |path, field: &str, value: Value| {
        let mut request = json!({"messages": hello()["messages"], "max_tokens": 60});
        request[field] = value;
        server.post(path, &request).json()
    };
    let message = |field, value| ask(CHAT, field, value)["choices"][0]["message"].take();
    let thinking = json!({"type": "enabled", "budget_tokens": 3});
    for thought in [
        message("thinking_token_budget", json!(3))["reasoning_content"].take(),
        message("reasoning", json!({"max_tokens": 3}))["reasoning_content"].take(),
        ask("/v1/messages", "thinking", thinking)["content"][0]["thinking"].take(),
    ] {
        assert_eq!(thought.as_str().unwrap().trim(), "One, two");
    }
    let whole = message("thinking_token_budget", json!(-1));
    assert!(whole["reasoning_content"].as_str().unwrap().contains("six"));
    assert_ne!(
        message("dry_multiplier", json!(0.8))["content"],
        whole["content"]
    );
}

#[test]
fn an_encoder_embeds_and_refuses_to_chat() {
    let server = Server::tiny(Synthetic::encoder(), &["--alias=a/b"]);
    let both = server
        .post(EMBEDDINGS, &json!({"input": ["cat", "dog"]}))
        .json();
    let one = server
        .post(EMBEDDINGS, &json!({"input": "dog", "dimensions": 128}))
        .json();
    let vector =
        |item: &Value| serde_json::from_value::<Vec<f32>>(item["embedding"].clone()).unwrap();
    assert!(tests::cosine(&vector(&both["data"][1]), &vector(&one["data"][0])) > 0.9999);
    assert_ne!(vector(&both["data"][0]), vector(&both["data"][1]));
    assert_eq!(one["usage"]["total_tokens"], 3);
    server.post(CHAT, &hello()).is_refused(400, "only embeds");
    assert_eq!(
        server.send("GET", "/v1/models", &[], b"").json()["data"][0]["id"],
        "a/b"
    );
    assert_eq!(
        server.send("GET", "/v1/models/a/b", &[], b"").json()["id"],
        "a/b"
    );
}

#[test]
fn usage_shows_what_the_prompt_cache_and_drafts_saved() {
    let last_usage = |flags: &[&str]| {
        let flags = [flags, &["--parallel=1", "-n60", "--ignore-eos"]].concat();
        let server = Server::tiny(Synthetic::llama(), &flags);
        let [_, _, usage] = [97, 98, 97].map(|token| {
            let request = json!({"prompt": vec![token; 100], "grammar": r#"root ::= "q"+"#});
            server.post(COMPLETIONS, &request).json()["usage"].take()
        });
        [
            "/prompt_tokens_details/cached_tokens",
            "/drafted_tokens",
            "/accepted_tokens",
            "/drafts/ngram/accepted",
            "/completion_tokens_details/accepted_prediction_tokens",
        ]
        .map(|field| usage.pointer(field).unwrap().as_u64().unwrap() > 30)
    };
    assert_eq!(last_usage(&[]), [true; 5]);
    assert_eq!(
        last_usage(&["--prompt-cache=0", "--speculate=off"]),
        [false; 5]
    );
}

#[test]
fn the_metrics_count_a_draft_heads_tokens_apart() {
    let head = tests::Head::Known {
        accuracy: 1.0,
        context: 0.0,
    };
    let server = Server::tiny(
        Synthetic::delta_hybrid().head(head),
        &["-n12", "--ignore-eos"],
    );
    let answer = server
        .post(COMPLETIONS, &json!({"prompt": "Hello", "temperature": 0}))
        .json();
    let accepted = answer["usage"]["drafts"]["head"]["accepted"]
        .as_u64()
        .unwrap();
    let is_counted = |line: &str| {
        line.starts_with("llama_hip_accepted_tokens_by_source_total{")
            && line.ends_with(&format!("source=\"head\"}} {accepted}"))
    };
    assert!(accepted > 0 && server.get("/metrics").body.lines().any(is_counted));
}
