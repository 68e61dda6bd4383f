//! Parameters that llama.cpp would refuse, or would take too long over.

use llama_hip::{ChatOptions, Model, Tool};
use serde_json::{Map, Value, json};
use tests::{Finished, Synthetic, TOOL_TEMPLATE};

use super::sampling::{call, model};
use crate::support::{greedy, load, message};

fn calling_with(arguments: impl AsRef<[u8]>) -> Model {
    let start = b"<tool_call>\n{\"name\": \"f\", \"arguments\": ";
    load(&Synthetic::saying(
        [start, arguments.as_ref(), b"}\n</tool_call>"].concat(),
    ))
}

fn taking(value: Value, definitions: Map<String, Value>) -> Tool {
    let parameters = json!({"type": "object", "properties": {"a": value}, "required": ["a"], "$defs": definitions});
    Tool::new("f", "", parameters)
}

fn chain(links: usize, link: impl Fn(Value) -> Value) -> Tool {
    let next = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let mut definitions: Map<_, _> = (0..links)
        .map(|index| (format!("d{index}"), link(next(index + 1))))
        .collect();
    definitions.insert(format!("d{links}"), json!({"type": "null"}));
    taking(next(0), definitions)
}

fn optional(count: usize) -> Tool {
    let properties: Map<_, _> = (0..count)
        .map(|index| (format!("p{index}"), json!({"type": "boolean"})))
        .collect();
    Tool::new("f", "", json!({"type": "object", "properties": properties}))
}

#[test]
fn unions_that_double_with_each_link_are_answered() {
    let tool = chain(40, |next| json!({"anyOf": [next, next]}));
    let arguments = call(&model(), &tool, 0).unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&arguments).unwrap(),
        json!({"a": null})
    );
}

#[test]
fn nested_unions_that_begin_alike_are_answered() {
    let tool = chain(12, |next| {
        let list = |most| json!({"type": "array", "items": next, "minItems": 1, "maxItems": most});
        json!({"anyOf": [list(1), list(2), list(3)]})
    });
    let arguments = format!(r#"{{"a": {}null{}}}"#, "[".repeat(12), "]".repeat(12));
    assert_eq!(
        call(&calling_with(&arguments), &tool, 0).unwrap(),
        arguments
    );
}

#[test]
fn large_counts_are_accepted() {
    let arguments = r#"{"a": ["one", "two"]}"#;
    let model = calling_with(arguments);
    for count in [900, 1999, 2000, 1 << 40] as [u64; 4] {
        let list = json!({"type": "array", "items": {"type": "string", "maxLength": count}, "maxItems": count});
        let tool = taking(list, Map::new());
        assert_eq!(call(&model, &tool, 0).unwrap(), arguments);
    }
}

#[test]
fn optional_properties_have_a_stated_limit() {
    let arguments = r#"{"p249": true, "p0": false}"#;
    let model = calling_with(arguments);
    assert_eq!(call(&model, &optional(250), 0).unwrap(), arguments);
    assert!(message(call(&model, &optional(251), 0)).contains("250 optional"));
}

#[test]
fn a_string_has_only_whole_characters() {
    let two = json!({"type": "string", "minLength": 2, "maxLength": 2});
    let tool = taking(two, Map::new());
    let text = |written: &[u8]| {
        let model = calling_with([br#"{"a": ""#, written, br#""}"#].concat());
        let arguments: Value = serde_json::from_str(&call(&model, &tool, 0).unwrap()).unwrap();
        arguments["a"].as_str().unwrap().to_owned()
    };
    assert_eq!(text("猫🦙".as_bytes()), "猫🦙");
    // An overlong form, a surrogate, and a character past the last.
    for broken in [
        &b"a\xe0\x82\xa9"[..],
        b"a\xed\xa0\x80",
        b"a\xf5\x80\x80\x80",
    ] {
        let text = text(broken);
        assert!(
            text.chars().count() == 2 && !text.contains('\u{fffd}'),
            "{text:?}"
        );
    }
}

#[test]
fn each_tool_has_its_own_definitions() {
    let matching = |name: &str, pattern: &str| {
        let a = json!({"type": "string", "pattern": pattern});
        Tool::new(name, "", json!({"type": "object", "properties": {"a": a}}))
    };
    let (digits, letters) = (matching("e", "^[0-9]+$"), matching("f", "^[a-z]+$"));
    let arguments = r#"{"a": "abc"}"#;
    for [first, second] in [[&digits, &letters], [&letters, &digits]] {
        let options = ChatOptions::new()
            .template(TOOL_TEMPLATE)
            .generate(greedy(100));
        let options = options.tool(first.clone()).tool(second.clone());
        let mut chat = calling_with(arguments).chat_with(options).unwrap();
        let output = chat.send("a").output();
        assert_eq!(output.tool_calls[0].arguments, arguments);
    }
}
