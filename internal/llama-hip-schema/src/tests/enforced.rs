use serde_json::{Value, json};

use super::support::{Held, chain, optional, with_field};
use crate::Error;

#[track_caller]
fn holds(schema: Value, allowed: &[&str], forbidden: &[&str]) {
    let held = Held::to(&schema);
    for text in allowed {
        assert!(held.allows(text), "{text} should be allowed");
        held.check
            .iter()
            .for_each(|check| check.verify(text).unwrap());
    }
    for text in forbidden {
        assert!(!held.allows(text), "{text} should be forbidden");
    }
}

#[test]
fn objects_are_closed_unless_they_ask_for_more() {
    let mut schema = with_field(json!({"type": "null"}));
    let (plain, more, twice) = (
        r#"{"a": null}"#,
        r#"{"a": null, "b": [1]}"#,
        r#"{"a": null, "a": 1}"#,
    );
    holds(schema.clone(), &[plain], &[more, "{}"]);
    schema["additionalProperties"] = true.into();
    holds(schema, &[plain, more], &[twice]);
    holds(json!({"type": "object"}), &["{}", more], &["1"]);
    let parts = json!({"allOf": [with_field(json!({"type": "null"})), {"properties": {"b": {"type": "array"}}}]});
    holds(parts, &[plain, more], &[r#"{"a": null, "c": 1}"#]);
}

#[test]
fn keys_are_held_to_their_names_and_counts() {
    let record = |keys| json!({"type": "object", "propertyNames": keys, "additionalProperties": {"type": "number"}});
    let (short, long) = (r#"{"x": 1.5}"#, r#"{"x": 1, "long": 2}"#);
    holds(
        record(json!({"type": "string"})),
        &[short, long],
        &[r#"{"x": "1"}"#],
    );
    for keys in [
        json!({"maxLength": 1}),
        json!({"pattern": "^[x-z]$"}),
        json!({"enum": ["x", "y"]}),
    ] {
        holds(record(keys), &["{}", short], &[long]);
    }
    let patterned = json!({"patternProperties": {"^x": {"type": "number"}}, "additionalProperties": {"type": "null"}});
    holds(
        patterned,
        &[r#"{"y": null, "xy": 1}"#],
        &[r#"{"xy": null}"#, r#"{"y": 1}"#],
    );
    let mut counted = optional(3);
    (counted["minProperties"], counted["maxProperties"]) = (1.into(), 2.into());
    holds(
        counted,
        &[r#"{"p2": true}"#, r#"{"p0": true, "p2": true}"#],
        &["{}", r#"{"p0": true, "p1": true, "p2": true}"#],
    );
}

#[test]
fn a_variant_comes_with_its_tag() {
    let variant =
        |tag| json!({"type": "object", "properties": {"kind": {"const": tag, "default": tag}}});
    let mut schema =
        json!({"oneOf": [{"$ref": "#/$defs/a"}, variant("b")], "$defs": {"a": variant("a")}});
    holds(
        schema.clone(),
        &[r#"{"kind": "a"}"#, r#"{"kind": "b"}"#],
        &["{}"],
    );
    schema["discriminator"] = json!({"propertyName": "kind"});
    holds(schema, &[r#"{"kind": "a"}"#], &["{}"]);
}

#[test]
fn patterns_are_about_the_text_and_not_its_json() {
    let string = |pattern| json!({"type": "string", "pattern": pattern});
    holds(
        string(r#"^.\\"$"#),
        &[r#""\"\\\"""#, r#""好\\\"""#],
        &[r#"""\\\"""#, r#""\n\\\"""#],
    );
    holds(string(r"^a|b\/$"), &[r#""ax""#, r#""xb/""#], &[r#""xa""#]);
    holds(
        string(r"^[\w.-]\d\p{Lu}$"),
        &[r#""-1Ä""#],
        &[r#""é1A""#, r#""a1a""#],
    );
    holds(string("^$"), &[r#""""#], &[r#""a""#]);
    let decimal = string(r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)");
    holds(
        decimal,
        &[r#""-123.45""#, r#""0""#],
        &[r#""""#, r#""1234""#, r#""1.234""#, r#""1x""#],
    );
}

#[test]
fn known_formats_are_enforced_and_others_are_annotations() {
    for (format, allowed, forbidden) in [
        (
            "uuid4",
            "0f8fad5b-d9cb-469f-a165-70867728950e",
            "0f8fad5b-d9cb-169f-a165-70867728950e",
        ),
        ("base64", "aGk=", "aGk"),
        ("date", "2024-02-29", "2023-02-29"),
        (
            "date-time",
            "2024-01-01T00:00:03.141592653Z",
            "2024-01-01T00:00:03.1415926535Z",
        ),
        ("ip", "fe80::1", "256.0.0.1"),
        ("uri", "https://example.org:8080/a?b=c#d", "example.org"),
        ("email", "a.b@example.org", "a..b@example.org"),
        ("path", "C:/any thing", "\""),
        ("binary", "any thing", "\""),
    ] {
        holds(
            json!({"type": "string", "format": format}),
            &[&format!("\"{allowed}\"")],
            &[&format!("\"{forbidden}\"")],
        );
    }
}

#[test]
fn tuples_and_large_counts() {
    let pair = json!({"type": "array", "prefixItems": [{"type": "null"}, {"type": "boolean"}]});
    holds(pair, &["[null, true]"], &["[null]", "[null, true, 1]"]);
    let old =
        json!({"items": [{"type": "null"}], "additionalItems": {"type": "boolean"}, "maxItems": 2});
    holds(
        old,
        &["[]", "[null, true]"],
        &["[true]", "[null, true, true]"],
    );
    holds(
        json!({"items": {"const": 1}, "minItems": 2, "maxItems": 1u64 << 53}),
        &["[1, 1, 1]"],
        &["[1]"],
    );
    holds(
        json!({"items": {"multipleOf": 7, "type": ["integer", "null"]}, "maxItems": 2000}),
        &["[14, null, -7]"],
        &["[15]"],
    );
    holds(
        optional(800),
        &[r#"{"p3": true, "p799": false}"#],
        &[r#"{"p800": true}"#],
    );
    holds(
        chain(40, |next| json!({"anyOf": [next, next]})),
        &[r#"{"a": null}"#],
        &[r#"{"a": 1}"#],
    );
}

#[test]
fn a_schema_is_taken_out_of_its_wrapper() {
    let wrapper = json!({"name": "n", "strict": true, "schema": {"type": "boolean"}});
    holds(
        json!({"type": "json_schema", "json_schema": wrapper}),
        &["true"],
        &["1"],
    );
    holds(wrapper, &["true"], &["1"]);
}

#[test]
fn the_rest_is_checked_and_named() {
    let set = json!({"anyOf": [{"type": "array", "uniqueItems": true}, {"type": "null"}]});
    let conditional = json!({"type": "integer", "if": {"minimum": 5}, "then": {"const": 7}});
    for (field, good, bad, keyword) in [
        (set, "[1, 2]", "[1, 1.0]", "uniqueItems"),
        (
            json!({"type": "string", "not": {"const": "x"}}),
            r#""y""#,
            r#""x""#,
            "not",
        ),
        (
            json!({"pattern": "^(?!x)[a-z]$"}),
            r#""y""#,
            r#""x""#,
            "pattern",
        ),
        (
            json!({"pattern": r"^(.)\1$"}),
            r#""yy""#,
            r#""xy""#,
            "pattern",
        ),
        (
            json!({"type": "array", "contains": {"const": 1}}),
            "[2, 1]",
            "[2]",
            "contains",
        ),
        (
            json!({"oneOf": [{"type": "integer"}, {"minimum": 2}]}),
            "1",
            "3",
            "oneOf",
        ),
        (json!({"multipleOf": 0.07}), "0.21", "0.2", "multipleOf"),
        (conditional, "7", "6", "enum"),
    ] {
        let held = Held::to(&with_field(field));
        let (good, bad) = (format!(r#"{{"a": {good}}}"#), format!(r#"{{"a": {bad}}}"#));
        assert!(held.allows(&good), "{good}");
        let check = held.check.unwrap();
        check.verify(&good).unwrap();
        let Err(Error::Output { reason, .. }) = check.verify(&bad) else {
            panic!("{bad} passed");
        };
        assert_eq!(reason, format!("/a does not meet the schema's `{keyword}`"));
    }
    assert!(Held::to(&optional(3)).check.is_none());
}
