//! All that a request says reaches the model.

use serde_json::{Value, json};
use tempfile::TempPath;
use tests::{Synthetic, TOOL_TEMPLATE};

use super::server::{CHAT, COMPLETIONS, Server};
use crate::command::{Finish, llama_hip};

struct Bench {
    server: Server,
    model: TempPath,
}

impl Bench {
    fn new(template: &str) -> Self {
        let model = Synthetic::llama().chat_template(template).file();
        let server = Server::start(&model, &["-n1", "--ignore-eos", "--parallel=1"]);
        Self { server, model }
    }

    /// The server shows no prompt, but its cache holds all of one that it has just evaluated.
    #[track_caller]
    fn assert_prompt(&self, request: Value, expected: &str) {
        let mut tokenize = llama_hip("tokenize");
        let tokens = tokenize
            .arg(&self.model)
            .fed(&["--markup"], expected)
            .json();
        let count = tokens.as_array().unwrap().len();
        let usage = |path, request| self.server.post(path, &request).json()["usage"].take();
        assert_eq!(usage(CHAT, request)["prompt_tokens"], count);
        let again = usage(COMPLETIONS, json!({"prompt": tokens}));
        assert_eq!(again["prompt_tokens_details"]["cached_tokens"], count - 1);
    }
}

fn turns(turns: &[(&str, &str)]) -> String {
    let turn = |(role, text): &(&str, &str)| format!("<|im_start|>{role}\n{text}<|im_end|>\n");
    turns.iter().map(turn).collect::<String>() + "<|im_start|>assistant\n"
}

#[test]
fn names_reasoning_refusals_and_empty_arguments() {
    let bench = Bench::new(TOOL_TEMPLATE);
    let messages = json!([
        {"role": "user", "name": "Ann", "content": "a"},
        {"role": "assistant", "name": "bot", "reasoning": "hm", "refusal": "no"},
        {"role": "user", "name": "user", "content": "b"},
    ]);
    let expected = [
        ("user", "Ann: a"),
        ("assistant", "<think>\nhm\n</think>\nno"),
        ("user", "b"),
    ];
    bench.assert_prompt(json!({"messages": messages}), &turns(&expected));

    for arguments in [json!(""), json!("{}"), json!({}), json!(null)] {
        let messages = json!([
            {"role": "user", "content": "a"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": arguments}}]},
            {"role": "tool", "tool_call_id": "1", "name": "f", "content": "b"},
        ]);
        let call = "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>";
        let expected = turns(&[("user", "a"), ("assistant", call), ("tool", "b")]);
        bench.assert_prompt(json!({"messages": messages}), &expected);
    }
}

#[test]
fn a_last_message_continues_only_when_that_is_asked() {
    // A template with reasoning would get an empty thought before the continued text.
    let bench = Bench::new(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
         {% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
    );
    let mut messages =
        json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]);
    let continued = turns(&[("user", "a")]) + "b";
    bench.assert_prompt(
        json!({"messages": messages}),
        &turns(&[("user", "a"), ("assistant", "b")]),
    );
    let request = json!({"messages": messages, "continue_final_message": true, "add_generation_prompt": false});
    bench.assert_prompt(request, &continued);
    messages[1]["prefix"] = true.into();
    bench.assert_prompt(json!({"messages": messages}), &continued);
}

#[test]
fn a_strict_template_sees_every_system_message() {
    let bench = Bench::new(
        "{% for m in messages %}{% if m.role == 'system' and not loop.first %}\
         {{ raise_exception('one system message') }}{% endif %}{{ m.content }};{% endfor %}",
    );
    for role in ["system", "developer"] {
        let messages = json!([
            {"role": "system", "content": "a"},
            {"role": role, "content": "b"},
            {"role": "user", "content": "c"},
        ]);
        bench.assert_prompt(json!({"messages": messages}), "a\n\nb;c;");
    }
}

#[test]
fn the_template_sees_whether_and_how_hard_to_think() {
    let bench = Bench::new(
        "{{ reasoning_effort | default('unset') }} {{ 'on' if enable_thinking else 'off' }} \
         {% for m in messages %}{{ m.content }}{% endfor %}",
    );
    for (mut request, expected) in [
        (json!({"reasoning_effort": "high"}), "high on hi"),
        (json!({"reasoning": {"effort": "Low"}}), "low on hi"),
        (json!({"reasoning_effort": "none"}), "unset off hi"),
        (json!({"thinking": {"type": "disabled"}}), "unset off hi"),
        (json!({"enable_thinking": false}), "unset off hi"),
        (
            json!({"chat_template_kwargs": {"enable_thinking": "false"}}),
            "unset off hi",
        ),
    ] {
        request["messages"] = json!([{"role": "user", "content": "hi"}]);
        bench.assert_prompt(request, expected);
    }
}
