//! One conversation, in the forms of OpenAI, Anthropic and Ollama.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE};

use super::server::{CHAT, Server};

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const OLLAMA: &str = "/api/chat";

fn server(flags: &[&str]) -> Server {
    let model = Synthetic::llama().chat_template(TOOL_TEMPLATE);
    Server::tiny(model, &[flags, &["--parallel=1", "--ignore-eos"]].concat())
}

/// Each with instructions, a tool, a thought, a call and its result.
fn requests() -> [(&'static str, Value); 4] {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let tool = json!({"name": "weather", "description": "Tells it", "parameters": schema});
    let chat = |assistant: Value, result: Value| json!([{"role": "system", "content": "rules"}, {"role": "user", "content": "hello"}, assistant, result, {"role": "user", "content": "more"}]);
    let call = json!({"name": "weather", "arguments": {"city": "Oslo"}});
    let tools = json!([{"type": "function", "function": tool}]);
    [
        (
            CHAT,
            json!({
                "tools": tools, "max_tokens": 12,
                "messages": chat(
                    json!({"role": "assistant", "reasoning_content": "hm", "content": "wait", "tool_calls": [{"id": "1", "function": call}]}),
                    json!({"role": "tool", "tool_call_id": "1", "content": "sun"}),
                ),
            }),
        ),
        (
            OLLAMA,
            json!({
                "tools": tools, "options": {"num_predict": 12, "num_ctx": 99}, "stream": false,
                "messages": chat(
                    json!({"role": "Assistant", "thinking": "hm", "content": "wait", "tool_calls": [{"function": call}]}),
                    json!({"role": "tool", "tool_name": "weather", "content": "sun"}),
                ),
            }),
        ),
        (
            RESPONSES,
            json!({
                "instructions": "rules", "max_output_tokens": 12,
                "tools": [{"type": "web_search"}, {"type": "function", "name": "weather", "description": "Tells it", "parameters": schema}],
                "input": [
                    {"role": "user", "content": [{"type": "input_text", "text": "hello"}]},
                    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "hm"}]},
                    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "wait"}]},
                    {"type": "function_call", "call_id": "1", "name": "weather", "arguments": r#"{"city": "Oslo"}"#},
                    {"type": "function_call_output", "call_id": "1", "output": "sun"},
                    {"role": "user", "content": "more"},
                ],
            }),
        ),
        (
            MESSAGES,
            json!({
                "max_tokens": 12,
                "system": [{"type": "text", "text": "x-anthropic-billing-header: 1"}, {"type": "text", "text": "rules"}],
                "tools": [{"type": "web_search_20250305", "name": "web_search"}, {"name": "weather", "description": "Tells it", "input_schema": schema}],
                "messages": [
                    {"role": "user", "content": "hello"},
                    {"role": "assistant", "content": [
                        {"type": "thinking", "thinking": "hm", "signature": ""},
                        {"type": "text", "text": "wait"},
                        {"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}},
                    ]},
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "sun"}, {"type": "text", "text": "more"}]},
                ],
            }),
        ),
    ]
}

#[test]
fn each_form_gives_the_same_prompt_and_answer() {
    let server = server(&[]);
    let [chat, ollama, response, message] =
        requests().map(|(path, request)| server.post(path, &request).json());
    let (text, length) = (
        &chat["choices"][0]["message"]["content"],
        chat["usage"]["prompt_tokens"].as_u64().unwrap(),
    );
    let texts = [
        &ollama["message"]["content"],
        &response["output"][0]["content"][0]["text"],
        &message["content"][0]["text"],
    ];
    assert_eq!(texts, [text; 3]);
    assert_eq!(
        [
            &ollama["done_reason"],
            &response["status"],
            &message["stop_reason"]
        ],
        ["length", "incomplete", "max_tokens"]
    );
    // All but its last token come from the cache only if the prompt is the same.
    let cached = [
        &response["usage"]["input_tokens_details"]["cached_tokens"],
        &message["usage"]["cache_read_input_tokens"],
    ];
    assert_eq!(cached, [length - 1; 2]);
    let counted = server
        .post("/v1/messages/count_tokens", &requests()[3].1)
        .json();
    assert_eq!(
        [&ollama["prompt_eval_count"], &counted["input_tokens"]],
        [length; 2]
    );
}

#[test]
fn a_thought_streams_as_a_block_of_its_own() {
    let server = server(&["--var=think_first=true", "-n6"]);
    let request = json!({"messages": [{"role": "user", "content": "hi"}], "input": "hi", "thinking": {"type": "enabled"}});
    let thought =
        server.post(CHAT, &request).json()["choices"][0]["message"]["reasoning_content"].take();
    let mut streamed = request.clone();
    streamed["stream"] = true.into();
    let read = |path, pointer| {
        let events = server.post(path, &streamed).events();
        assert_eq!(
            String::from_iter(
                events
                    .iter()
                    .filter_map(|event| event.pointer(pointer)?.as_str())
            ),
            thought
        );
        let mut kinds = Vec::from_iter(
            events
                .iter()
                .map(|event| event["type"].as_str().unwrap().replace("response.", "")),
        );
        kinds.dedup();
        kinds.join(" ")
    };
    assert_eq!(
        read(MESSAGES, "/delta/thinking"),
        "message_start content_block_start content_block_delta content_block_stop message_delta message_stop"
    );
    assert_eq!(
        read(RESPONSES, "/delta"),
        "created in_progress output_item.added content_part.added reasoning_text.delta reasoning_text.done content_part.done output_item.done incomplete"
    );
    assert_eq!(
        server.post(MESSAGES, &request).json()["content"][0]["thinking"],
        thought
    );
    assert_eq!(
        server.post(RESPONSES, &request).json()["output"][0]["content"][0]["text"],
        thought
    );
    let lines = server.post(OLLAMA, &request).body;
    let lines = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(
        String::from_iter(
            lines.filter_map(|line| line["message"]["thinking"].as_str().map(String::from))
        ),
        thought
    );
}

#[test]
fn a_stop_sequence_is_named_and_a_long_history_is_cut_only_where_the_api_does_that() {
    let server = server(&["--ctx=256", "-n4"]);
    let mut request = json!({"messages": [{"role": "user", "content": "hi"}], "stream": false});
    let text = server.post(MESSAGES, &request).json()["content"][0]["text"].take();
    request["stop_sequences"] = json!([text]);
    let stopped = server.post(MESSAGES, &request).json();
    assert_eq!(
        (&stopped["stop_reason"], &stopped["stop_sequence"]),
        (&json!("stop_sequence"), &text)
    );

    let turns = (0..99)
        .map(|turn| json!({"role": (["user", "assistant"][turn % 2]), "content": "hello world"}));
    request["messages"] = turns.collect();
    request["input"] = request["messages"].clone();
    assert!(
        server
            .post(MESSAGES, &request)
            .body
            .contains("prompt is too long")
    );
    server
        .post(RESPONSES, &request)
        .is_refused(400, "maximum context length");
    server.post(OLLAMA, &request).json();
    request["truncation"] = "auto".into();
    server.post(RESPONSES, &request).json();
}

/// The pointer to each value inside `value`.
fn pointers(value: &Value, path: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, child)| (key.clone(), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    let below = children
        .into_iter()
        .flat_map(|(key, child)| pointers(child, &format!("{path}/{key}")));
    below.chain([path.to_owned()]).collect()
}

#[test]
fn a_request_with_any_value_changed_is_answered_or_refused_in_its_apis_form() {
    let (server, requests) = (server(&["-n1"]), requests());
    let values = [
        json!(null),
        json!(-1),
        json!(1.5),
        json!(true),
        json!(""),
        json!("tool"),
        json!([]),
        json!([[]]),
        json!({}),
    ];
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 300,
        failure_persistence: None,
        ..Default::default()
    };
    let cases = (
        0..requests.len(),
        any::<prop::sample::Index>(),
        0..values.len(),
    );
    let check = |(api, place, value): (usize, prop::sample::Index, usize)| {
        let (path, mut request) = requests[api].clone();
        let pointer = place.get(&pointers(&request, "")).clone();
        *request.pointer_mut(&pointer).unwrap() = values[value].clone();
        let answer = server.post(path, &request);
        if answer.status != 200 {
            let body: Value = serde_json::from_str(&answer.body).unwrap();
            let message = if path == OLLAMA {
                &body["error"]
            } else {
                &body["error"]["message"]
            };
            prop_assert!(
                answer.status == 400 && message.as_str().unwrap().contains("\nfix: "),
                "{pointer}: {body}"
            );
            prop_assert_eq!(body["type"] == "error", path == MESSAGES);
        }
        Ok(())
    };
    TestRunner::new(config).run(&cases, check).unwrap();
}
