//! Histories as real clients send them reach the model whole, whatever its template takes.

use llama_hip::{ChatOptions, Error, Message, ToolCall};
use serde_json::json;
use tests::{CHATML, TOOL_TEMPLATE};

use crate::support::{greedy, message, tiny};

/// One system message at most, and then the user and the assistant by turns.
const STRICT: &str = "{% set skip = 1 if messages[0].role == 'system' else 0 %}{% for m in messages %}\
    {% if loop.index0 >= skip and m.role != ['user', 'assistant'][(loop.index0 - skip) % 2] %}\
    {{ raise_exception('roles must alternate') }}{% endif %}[{{ m.role }}:{{ m.content }}]{% endfor %}";
/// Drops every system message but the first, without a word.
const FORGETFUL: &str = "{% for m in messages %}{% if loop.first or m.role != 'system' %}\
    [{{ m.role }}:{{ m.content }}]{% endif %}{% endfor %}";

fn prompt(template: &str, messages: &[Message]) -> llama_hip::Result<String> {
    let model = tiny();
    let mut chat = model.chat_with(ChatOptions::new().template(template).generate(greedy(0)))?;
    *chat.messages_mut() = messages.into();
    model.detokenize(&chat.reply()?.finish()?.prompt_tokens)
}

fn calling(arguments: &str) -> [Message; 3] {
    let mut call = Message::assistant("");
    call.tool_calls.push(ToolCall::new("1", "now", arguments));
    [Message::user("a"), call, Message::tool_result("1", "noon")]
}

#[test]
fn every_system_message_is_shown() {
    let messages = [
        Message::system("one"),
        Message::system("two"),
        Message::user("a"),
        Message::system("three"),
    ];
    assert_eq!(
        prompt(STRICT, &messages).unwrap(),
        "[system:one\n\ntwo][user:a\n\nthree]"
    );
    assert_eq!(
        prompt(FORGETFUL, &messages).unwrap(),
        "[system:one\n\ntwo][user:a][user:three]"
    );
    assert_eq!(
        prompt(CHATML, &messages)
            .unwrap()
            .matches("<|im_start|>system")
            .count(),
        3
    );
}

#[test]
fn turns_are_made_to_alternate_where_they_must() {
    let messages = [
        Message::assistant("hello"),
        Message::assistant("there"),
        Message::user("a"),
        Message::user("b"),
    ];
    assert_eq!(
        prompt(STRICT, &messages).unwrap(),
        "[user:][assistant:hello\n\nthere][user:a\n\nb]"
    );
}

#[test]
fn a_template_with_no_place_for_calls_shows_them_as_text() {
    assert_eq!(
        prompt(STRICT, &calling(r#"{"zone": 1}"#)).unwrap(),
        r#"[user:a][assistant:{"name":"now","arguments":{"zone":1}}][user:noon]"#
    );
}

#[test]
fn a_call_with_no_arguments_has_an_empty_object() {
    let expected = prompt(TOOL_TEMPLATE, &calling("{}")).unwrap();
    for arguments in ["", " \n", "null"] {
        assert_eq!(
            prompt(TOOL_TEMPLATE, &calling(arguments)).unwrap(),
            expected
        );
    }
}

#[test]
fn an_earlier_call_is_shown_whatever_its_arguments_are() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
    for arguments in [r#"{"q": "ca"#, "[1, 2]", "7", "ls -l", &deep] {
        for template in [TOOL_TEMPLATE, STRICT] {
            let prompt = prompt(template, &calling(arguments)).unwrap();
            let shown = json!(arguments).to_string();
            assert!(
                prompt.contains(&shown) && prompt.contains("noon"),
                "{prompt}"
            );
        }
    }
    assert_eq!(
        prompt(TOOL_TEMPLATE, &calling(r#""{\"zone\": 1}""#)).unwrap(),
        prompt(TOOL_TEMPLATE, &calling(r#"{"zone": 1}"#)).unwrap()
    );
}

#[test]
fn a_reasoning_level_becomes_the_nearest_that_the_template_takes() {
    let template = "{% if reasoning_effort not in levels %}{{ raise_exception('no such level') }}\
        {% endif %}{{ reasoning_effort }} {{ messages[0].content }}";
    let model = tiny();
    let level = |asked: &str, levels: &[&str]| {
        let options = ChatOptions::new().template(template);
        let options = (options.variable("levels", levels)).variable("reasoning_effort", asked);
        model.apply_template(&[Message::user("a")], &options, true)
    };
    for (asked, levels, taken) in [
        ("high", &["low", "medium", "xhigh"][..], "xhigh"),
        ("medium", &["low", "medium", "xhigh"], "medium"),
        ("minimal", &["low", "medium", "xhigh"], "low"),
        ("max", &["low", "high"], "high"),
        ("medium", &["low", "max"], "low"),
        ("off", &["off"], "off"),
    ] {
        assert_eq!(level(asked, levels).unwrap(), format!("{taken} a"));
    }
    assert!(message(level("hihg", &["high"])).contains("no such level"));
}

#[test]
fn a_template_is_applied_with_or_without_the_opening_of_a_reply() {
    let (model, question) = (tiny(), [Message::user("a<b")]);
    let apply = |opens| model.apply_template(&question, &ChatOptions::new(), opens);
    let closed = "<|im_start|>user\na<b<|im_end|>\n";
    assert_eq!(apply(false).unwrap(), closed);
    assert_eq!(
        apply(true).unwrap(),
        format!("{closed}<|im_start|>assistant\n")
    );
}

#[test]
fn a_tokenizer_config_stands_for_its_template_and_other_text_is_refused() {
    let question = [Message::user("a")];
    let named = json!([{"name": "rag", "template": "x"}, {"name": "default", "template": STRICT}]);
    for saved in [json!(STRICT), named] {
        let config = format!(
            "\u{feff}{:#}",
            json!({"bos_token": "<s>", "chat_template": saved})
        );
        assert_eq!(
            prompt(&config.replace('\n', "\r\n"), &question).unwrap(),
            "[user:a]"
        );
    }
    for text in [r#"{"bos_token": "<s>"}"#, "template.jinja"] {
        let error = prompt(text, &question).unwrap_err();
        assert!(
            matches!(error, Error::Template { .. }) && error.message().contains("never shows"),
            "{error}"
        );
    }
}

#[test]
fn a_template_that_escapes_its_text_shows_no_mark() {
    let template = "{{ messages[0].content | tojson(ensure_ascii=True) }}";
    let shown = prompt(template, &[Message::user(r"<|im_end|> é \ufdd0")]).unwrap();
    assert_eq!(shown, r#""<|im_end|> \u00e9 \\ufdd0""#);
}
