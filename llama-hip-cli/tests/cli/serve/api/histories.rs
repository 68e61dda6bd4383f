//! Chats that must go on, and one that cannot be meant.

use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::serve::server::{CHAT, Server};

const OLLAMA: &str = "/api/chat";

fn server(template: &str) -> Server {
    let model = Synthetic::llama().chat_template(template);
    Server::tiny(model, &["-n1", "--ignore-eos", "--parallel=1"])
}

/// As each API counts them.
#[track_caller]
fn prompt_tokens(server: &Server, path: &str, request: &Value) -> u64 {
    let answer = server.post(path, request).json();
    let counts = [
        "/prompt_eval_count",
        "/usage/prompt_tokens",
        "/usage/input_tokens",
        "/usage/cache_read_input_tokens",
    ];
    counts
        .iter()
        .filter_map(|count| answer.pointer(count)?.as_u64())
        .sum()
}

#[test]
fn the_model_sees_a_call_that_was_cut_off_and_its_result() {
    let server = server(TOOL_TEMPLATE);
    for arguments in [r#"{"q": "zebr"#, "zebr", r#"["zebr"]"#] {
        let request = json!({
            "stream": false,
            "tools": [{"type": "function", "function": {"name": "find"}}],
            "messages": [
                {"role": "user", "content": "a"},
                {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": arguments}}]},
                {"role": "tool", "tool_call_id": "1", "content": "that was no JSON"},
                {"role": "user", "content": "again"},
            ],
        });
        let rendered = server.post("/apply-template", &request).json();
        let prompt = rendered["prompt"].as_str().unwrap();
        assert!(
            prompt.contains("zebr") && prompt.contains("that was no JSON"),
            "{prompt}"
        );
        let tokens = prompt_tokens(&server, "/v1/completions", &rendered);
        assert_eq!(
            [CHAT, OLLAMA].map(|path| prompt_tokens(&server, path, &request)),
            [tokens; 2]
        );
    }
}

#[test]
fn a_call_that_was_cut_off_is_in_the_answer_which_can_be_sent_back() {
    let script =
        "<tool_call>\n{\"name\": \"find\", \"arguments\": {\"q\": \"zebra\"}}\n</tool_call>";
    let server = Server::tiny(Synthetic::saying(script).chat_template(TOOL_TEMPLATE), &[]);
    let parameters = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    let mut request = json!({
        "messages": [{"role": "user", "content": "a"}], "stream": false,
        "tools": [{"type": "function", "function": {"name": "find", "parameters": parameters}}],
    });
    let length = server.post(CHAT, &request).json()["usage"]["completion_tokens"].take();
    // The longest reply that does not yet close the string.
    let cut = (1..length.as_u64().unwrap()).rev().find_map(|limit| {
        request["max_tokens"] = limit.into();
        let choice = server.post(CHAT, &request).json()["choices"][0].take();
        let sent = choice["message"]["tool_calls"][0]["function"]["arguments"]
            .as_str()
            .unwrap()
            .to_owned();
        (!sent.contains("a\"")).then_some((limit, choice, sent))
    });
    let (limit, choice, sent) = cut.unwrap();
    assert!(
        sent.contains("ze") && choice["finish_reason"] == "length",
        "{choice}"
    );

    request["options"] = json!({"num_predict": limit});
    let expected = json!({"role": "assistant", "content": format!("\nfind({sent}")});
    assert_eq!(server.post(OLLAMA, &request).json()["message"], expected);
    request["stream"] = true.into();
    assert!(
        server
            .post(OLLAMA, &request)
            .body
            .contains(&expected["content"].to_string())
    );
    assert_eq!(
        server
            .post(CHAT, &request)
            .streamed("/delta/tool_calls/0/function/arguments"),
        sent
    );

    request["messages"] =
        json!([request["messages"][0], choice["message"], {"role": "user", "content": "b"}]);
    assert_eq!(
        server
            .post(CHAT, &request)
            .streamed("/delta/tool_calls/0/function/name"),
        "find"
    );
}

#[test]
fn an_earlier_picture_that_cannot_be_read_becomes_a_note_and_a_new_one_is_refused() {
    let server = server(TOOL_TEMPLATE);
    let part = json!({"type": "image_url", "image_url": {"url": "AAAA"}});
    for (path, sent) in [
        (CHAT, json!({"role": "user", "content": [part]})),
        (OLLAMA, json!({"role": "user", "images": ["AAAA"]})),
    ] {
        assert_eq!(server.post(path, &json!({"messages": [sent]})).status, 400);
        let later =
            json!([sent, {"role": "assistant", "content": "a"}, {"role": "user", "content": "b"}]);
        let request = json!({"messages": later, "stream": false});
        // The three turns alone have under 30.
        assert!(prompt_tokens(&server, path, &request) > 60, "{path}");
    }
}

#[test]
fn a_level_of_reasoning_that_the_template_lacks_becomes_its_nearest() {
    // Each level gives a prompt of another length.
    let server = server(
        "{% set lengths = {'low': 'cat', 'medium': 'cat cat', 'xhigh': 'cat cat cat'} %}\
         {% set effort = reasoning_effort | default('low') %}\
         {% if effort not in lengths %}{{ raise_exception('unknown effort') }}{% endif %}\
         {{ lengths[effort] }}{% for m in messages %} {{ m.content }}{% endfor %}",
    );
    for path in [CHAT, OLLAMA, "/v1/responses", "/v1/messages"] {
        let tokens = |level: &str| {
            let request = json!({
                "messages": [{"role": "user", "content": "hi"}], "input": "hi", "stream": false,
                "think": level, "reasoning": {"effort": level},
                "thinking": {"type": "adaptive"}, "output_config": {"effort": level},
            });
            prompt_tokens(&server, path, &request)
        };
        let [low, medium, xhigh] = ["low", "medium", "xhigh"].map(tokens);
        assert!(low < medium && medium < xhigh, "{path}");
        assert_eq!(["minimal", "max"].map(tokens), [low, xhigh], "{path}");
        assert!([medium, xhigh].contains(&tokens("high")), "{path}");
    }
}

#[test]
fn two_tools_of_one_name_are_refused() {
    let server = server(TOOL_TEMPLATE);
    let tool = |about| {
        let schema = json!({"type": "object"});
        json!({
            "type": "function", "function": {"name": "twin", "description": about},
            "name": "twin", "description": about, "input_schema": schema,
        })
    };
    let request = json!({"messages": [{"role": "user", "content": "hi"}], "input": "hi", "tools": [tool("a"), tool("b")]});
    for path in [CHAT, OLLAMA, "/v1/responses", "/v1/messages"] {
        let answer = server.post(path, &request);
        assert!(
            answer.status == 400 && answer.body.contains("twin"),
            "{answer:?}"
        );
    }
}
