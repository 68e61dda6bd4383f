//! Parameters that llama.cpp would refuse, or would take too long over.

use llama_hip::Tool;
use serde_json::{Map, Value, json};

use super::sampling::{call, model};
use crate::support::message;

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
    let arguments = call(&model(), &tool, 0).unwrap().unwrap();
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
    let outcome = call(&model(), &tool, 0);
    assert!(
        matches!(outcome, Ok(_) | Err(llama_hip::Error::Output { .. })),
        "{outcome:?}"
    );
}

#[test]
fn large_counts_are_accepted() {
    let model = model();
    for count in [900, 1999, 2000, 1 << 40] as [u64; 4] {
        let list = json!({"type": "array", "items": {"type": "string", "maxLength": count}, "maxItems": count});
        let tool = taking(list, Map::new());
        assert!((0..8).any(|seed| call(&model, &tool, seed).unwrap().is_some()));
    }
}

#[test]
fn optional_properties_have_a_stated_limit() {
    let model = model();
    assert!(call(&model, &optional(150), 0).unwrap().is_some());
    assert!(call(&model, &optional(250), 0).is_ok());
    assert!(message(call(&model, &optional(251), 0)).contains("250 optional"));
}
