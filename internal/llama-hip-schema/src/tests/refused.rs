use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::support::{Held, optional, with_field};
use crate::answer::for_answer;
use crate::pattern::check_regex;
use crate::tool::for_tool;

#[test]
fn a_refusal_names_the_field() {
    let either = |index| json!({"anyOf": [{"minimum": index}, {"maximum": index}]});
    for (field, cause) in [
        (json!({"pattern": "^a{100000000}$"}), "repeats fixed text"),
        (
            json!({"pattern": "^((a{100}){100}){100}$"}),
            "repeats fixed text",
        ),
        (json!({"pattern": "(a"}), "`pattern`"),
        (
            json!({"items": {"const": 1}, "minItems": 100_000_000}),
            "fixed value",
        ),
        (
            json!({"allOf": (0..40).map(either).collect::<Value>()}),
            "steps",
        ),
        (json!({"$ref": "#/properties/a"}), "circle"),
        (json!({"$ref": "other.json"}), "no place in this schema"),
        (json!({"type": "colour"}), "colour"),
        (
            json!({"type": "string", "minLength": 2, "maxLength": 1}),
            "no value",
        ),
        (optional(1500), "optional"),
    ] {
        let schema = with_field(field);
        for error in [
            for_answer(&schema).unwrap_err(),
            for_tool(&schema).unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(
                message.contains("at #/properties/a") && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn a_regex_may_not_force_text_without_end() {
    assert!(
        check_regex("^a{100000000}$")
            .unwrap_err()
            .to_string()
            .contains("limit")
    );
    assert!(check_regex("[a-z]{100000}a{100}").is_ok());
}

#[test]
fn an_example_is_no_schema() {
    let message = for_answer(&json!({"title": "Dune", "year": 1965}))
        .unwrap_err()
        .to_string();
    assert!(message.contains("example"), "{message}");
    assert!(for_answer(&json!({"title": "Anything"})).is_ok());
}

fn schemas() -> impl Strategy<Value = Value> {
    let leaves = select(vec![
        json!(true),
        json!(false),
        json!({"$ref": "#"}),
        json!({"type": ["integer", "null"]}),
        json!({"maxLength": 0}),
        json!({"enum": [1, "a", []]}),
        json!({"maxItems": 1}),
        json!({"minItems": 2}),
        json!({"maxProperties": 1}),
        json!({"minProperties": 1}),
        json!({"required": ["a"]}),
        json!({"minimum": 1e30}),
        json!({"pattern": "a"}),
    ]);
    leaves.prop_recursive(3, 12, 2, |inner| {
        (inner.clone(), inner, 0..7usize).prop_map(|(a, b, kind)| match kind {
            0 => json!({"allOf": [a, b]}),
            1 => json!({"oneOf": [a, b]}),
            2 => json!({"prefixItems": [a], "items": b}),
            3 => json!({"properties": {"a": a}, "additionalProperties": b}),
            4 => json!({"properties": {"b": a}, "allOf": [b]}),
            5 => json!({"patternProperties": {"^a": a}, "propertyNames": b}),
            _ => json!({"not": a, "anyOf": [b]}),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// A tool's check is of the whole schema, so it judges what an answer's grammar lets through.
    #[test]
    fn any_schema_is_refused_or_enforced_or_checked(schema in schemas()) {
        if let (Ok(_), Ok((_, Some(judge)))) = (for_answer(&schema), for_tool(&schema)) {
            let held = Held::to(&schema);
            for text in ["1", "null", r#""a""#, "[]", "[1]", "[1, null]", "{}", r#"{"a": 1}"#, r#"{"b": 1, "a": []}"#] {
                prop_assert!(held.check.is_some() || !held.allows(text) || judge.verify(text).is_ok(), "{}", text);
            }
        }
    }
}
