use serde_json::{Value, json};

use super::support::{chain, with_field};
use crate::tool::for_tool;

fn rewritten(schema: &Value) -> Value {
    for_tool(schema).unwrap().0
}

#[test]
fn a_chain_of_unions_collapses_and_is_checked_at_once() {
    let (schema, check) = for_tool(&chain(40, |next| json!({"anyOf": [next, next]}))).unwrap();
    assert_eq!(schema["properties"]["a"], json!({"type": "null"}));
    assert!(
        check
            .unwrap()
            .verify(r#"{"a": 1}"#)
            .unwrap_err()
            .to_string()
            .contains("`type`")
    );
}

#[test]
fn only_unions_whose_readings_multiply_are_loosened() {
    let nested = |tag: fn(usize) -> Value| {
        chain(12, move |next| {
            let variant = |index| json!({"properties": {"next": next, "kind": tag(index)}, "required": ["next", "kind"]});
            json!({"anyOf": [variant(0), variant(1), variant(2)]})
        })
    };
    let is_loosened = |schema| {
        rewritten(&schema)
            .to_string()
            .contains(r#"{"type":"object"}"#)
    };
    assert!(is_loosened(nested(|index| json!({"maxLength": index}))));
    assert!(!is_loosened(nested(|index| json!({"const": index}))));
}

#[test]
fn what_llama_cpp_cannot_enforce_is_checked() {
    let items = Value::from(vec![1; 2001]).to_string();
    for (field, bad, keyword) in [
        (
            json!({"type": "array", "maxItems": 2000}),
            items.as_str(),
            "maxItems",
        ),
        (json!({"type": "number", "maximum": 1}), "1.5", "maximum"),
        (
            json!({"type": "string", "format": "date"}),
            r#""soon""#,
            "format",
        ),
        (
            json!({"propertyNames": {"maxLength": 1}}),
            r#"{"long": 1}"#,
            "propertyNames",
        ),
        (
            json!({"anyOf": [{"patternProperties": {"^x$": true}}, {"type": "null"}]}),
            r#"{"x": 1, "y": 1}"#,
            "patternProperties",
        ),
        (
            json!({"dependentRequired": {"b": ["c"]}}),
            r#"{"b": 1}"#,
            "dependentRequired",
        ),
        (
            json!({"allOf": [{"properties": {"b": true}}], "unevaluatedProperties": false}),
            r#"{"b": 1, "c": 1}"#,
            "unevaluatedProperties",
        ),
    ] {
        let (schema, check) = for_tool(&with_field(field)).unwrap();
        assert_eq!(schema["properties"]["a"].get("maxItems"), None);
        let message = check
            .unwrap()
            .verify(&format!(r#"{{"a": {bad}}}"#))
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("/a") && message.contains(keyword),
            "{message}"
        );
    }
}

#[test]
fn keys_that_the_schema_speaks_of_may_stand_beside_patterned_ones() {
    for mut field in [
        json!({}),
        json!({"properties": {"y": true}}),
        json!({"required": ["y"]}),
        json!({"additionalProperties": true}),
        json!({"allOf": [{"properties": {"y": true}}]}),
    ] {
        let is_bare = field == json!({});
        field["patternProperties"] = json!({"^x$": true});
        let check = for_tool(&with_field(field)).unwrap().1.unwrap();
        let outcome = check.verify(r#"{"a": {"x": 1, "y": 1}}"#);
        assert_eq!(outcome.is_err(), is_bare, "{outcome:?}");
    }
}

#[test]
fn the_top_stays_a_plain_object() {
    let schema = rewritten(
        &json!({"$ref": "#/$defs/a%20b", "$defs": {"a b": with_field(json!({"enum": ["<="]}))}}),
    );
    assert_eq!(schema["properties"]["a"], json!({"enum": ["<="]}));
    assert_eq!(rewritten(&json!({})), json!({}));
}
