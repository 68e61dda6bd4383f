//! Constrained output.

use std::collections::BTreeMap;

use llama_hip::{Constraint, Error, FinishReason, GenerateOptions, Model, Output};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tests::Synthetic;

use crate::support::{greedy, load, message, tiny};

fn generate(model: &Model, constraint: Constraint, seed: u64) -> Result<Output, Error> {
    let options = GenerateOptions::new()
        .temperature(1.5)
        .seed(seed)
        .max_tokens(300)
        .constraint(constraint);
    model.complete("a", &options)?.finish()
}

fn schemas() -> [Value; 20] {
    let short = json!({"type": "string", "maxLength": 6});
    let digit = json!({"type": "integer", "minimum": 0, "maximum": 9});
    let object = |properties: Value| {
        let required: Vec<_> = properties.as_object().unwrap().keys().collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    };
    [
        json!({"type": "boolean"}),
        json!({"type": ["null", "integer"], "minimum": -500, "exclusiveMaximum": 17}),
        json!({"type": "integer", "minimum": 1, "maximum": 1000, "multipleOf": 7}),
        json!({"type": "number", "minimum": -1.5, "maximum": 2.25}),
        json!({"type": "string"}),
        json!({"type": "string", "minLength": 3, "maxLength": 5}),
        json!({"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"}),
        json!({"type": "string", "format": "uuid"}),
        json!({"enum": ["红", "grün", "a\"b\\c", 3, null, [1]]}),
        json!({"const": {"fixed": ["<|im_end|>", true]}}),
        json!({"type": "array", "items": digit, "minItems": 2, "maxItems": 5}),
        json!({"type": "array", "prefixItems": [short, {"type": "boolean"}], "items": false, "minItems": 2}),
        object(json!({"name": short, "age": digit})),
        object(
            json!({"名字": short, "with space": object(json!({"deep": object(json!({"er": digit}))}))}),
        ),
        json!({"type": "object", "properties": {"a": digit, "b": digit, "c": short}, "required": ["b"], "additionalProperties": false}),
        json!({"type": "object", "additionalProperties": digit, "maxProperties": 2}),
        json!({"anyOf": [digit, short, object(json!({"x": digit}))]}),
        json!({"oneOf": [object(json!({"kind": {"const": "a"}, "n": digit})), object(json!({"kind": {"const": "b"}, "s": short}))]}),
        json!({"allOf": [{"type": "integer", "minimum": 10}, {"maximum": 20}]}),
        json!({"$defs": {"node": object(json!({"next": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/node"}]}}))}, "$ref": "#/$defs/node"}),
    ]
}

#[test]
fn two_hundred_generations_validate_or_say_that_they_were_cut_short() {
    let models = [tiny(), load(&Synthetic::sentencepiece_llama())];
    let mut cut_short = 0;
    for schema in schemas() {
        let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        compiler
            .add_resource("urn:test:schema", schema.clone())
            .unwrap();
        let validator = compiler.compile("urn:test:schema", &mut compiled).unwrap();
        for seed in 0..10 {
            let output = generate(
                &models[seed as usize % 2],
                Constraint::json_schema(&schema).unwrap(),
                seed,
            )
            .unwrap();
            if output.finish_reason == FinishReason::Length {
                assert!(message(output.parse::<Value>()).contains("token limit"));
                cut_short += 1;
            } else {
                let value = output
                    .parse()
                    .unwrap_or_else(|error| panic!("{:?} for {schema}: {error}", output.text));
                assert!(
                    compiled.validate(&value, validator).is_ok(),
                    "{value} for {schema}"
                );
            }
        }
    }
    println!("{cut_short} of 200 were cut short");
    assert!(cut_short < 30);
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "deserializing is the test")]
struct Order {
    count: u32,
    change: i32,
    id: u64,
    note: Option<char>,
    pair: (bool, u8),
    payment: Payment,
    #[serde(flatten)]
    delivery: Delivery,
    #[schemars(extend("maxProperties" = 0))]
    extras: BTreeMap<String, bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "deserializing is the test")]
enum Payment {
    Cash,
    Card { last_digit: u8 },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "by")]
#[expect(dead_code, reason = "deserializing is the test")]
enum Delivery {
    Hand,
    Post { days: u8 },
}

#[test]
fn output_deserializes_into_the_type_that_constrained_it() {
    let model = tiny();
    let outputs =
        (0..12).map(|seed| generate(&model, Constraint::of::<Order>().unwrap(), seed).unwrap());
    let finished: Vec<_> = outputs
        .filter(|output| output.finish_reason == FinishReason::Stop)
        .collect();
    assert!(finished.len() >= 6, "only {} finished", finished.len());
    for output in finished {
        assert!(output.parse::<Order>().is_ok(), "{}", output.text);
    }
    assert!(model.chat().unwrap().ask::<(bool, Payment)>("Pay").is_ok());
}

#[test]
fn forced_tokens_give_the_text_that_single_steps_give_and_obey_the_limit() {
    let model = tiny();
    let schema = json!({"type": "object", "properties": {"first_key": {"type": "boolean"}, "second_key": {"type": "boolean"}}, "required": ["first_key", "second_key"], "additionalProperties": false});
    let run = |options: GenerateOptions| {
        model
            .complete(
                "a",
                &options.constraint(Constraint::json_schema(&schema).unwrap()),
            )
            .unwrap()
    };

    let pieces: Vec<_> = run(greedy(100)).map(Result::unwrap).collect();
    let stepped: Vec<_> = run(greedy(100).logprobs(0)).map(Result::unwrap).collect();
    assert_eq!(pieces.concat(), stepped.concat());
    assert!(pieces.len() <= 5 && stepped.len() > 20, "{pieces:?}");
    assert_eq!(run(greedy(5)).finish().unwrap().tokens.len(), 5);
}

#[test]
fn regexes_and_grammars_are_met() {
    let model = tiny();
    for seed in 0..5 {
        let text = generate(&model, Constraint::regex("[甲乙]{2}[0-9]").unwrap(), seed)
            .unwrap()
            .text;
        assert!(
            matches!(
                text.chars().collect::<Vec<_>>()[..],
                ['甲' | '乙', '甲' | '乙', '0'..='9']
            ),
            "{text}"
        );

        let grammar = "\u{feff}# Nested pairs\r\nroot ::= \"(\" root \")\" | \"好\"\r\n";
        let text = generate(&model, Constraint::gbnf(grammar).unwrap(), seed)
            .unwrap()
            .text;
        let depth = text.matches('(').count();
        assert_eq!(
            text,
            format!("{}好{}", "(".repeat(depth), ")".repeat(depth))
        );
    }
}

#[test]
fn a_schema_saved_on_windows_means_the_same() {
    let constraint =
        Constraint::parse_json_schema("\u{feff}{\r\n  \"const\": \"显卡\"\r\n}\r\n").unwrap();
    assert_eq!(generate(&tiny(), constraint, 0).unwrap().text, "\"显卡\"");
}

#[test]
fn constraints_past_the_limits_are_refused_when_made() {
    let deep = (0..64).fold(json!({}), |inner, _| json!({"items": inner}));
    assert!(message(Constraint::json_schema(&deep)).contains("64 levels"));
    assert!(
        message(Constraint::json_schema(
            &json!({"description": "x".repeat(300_000)})
        ))
        .contains("limit")
    );
    assert!(
        message(Constraint::parse_json_schema(&"[".repeat(100_000))).contains("recursion limit")
    );
    assert!(message(Constraint::parse_json_schema("{\"type\": }")).contains("line 1 column 10"));
    assert!(message(Constraint::regex(&"a".repeat(300_000))).contains("limit"));
    assert!(
        message(Constraint::gbnf(&format!(
            "root ::= {}",
            "(".repeat(100_000)
        )))
        .contains("64 levels")
    );
}

#[test]
fn invalid_or_unsatisfiable_constraints_are_errors() {
    let model = tiny();
    for constraint in [
        Constraint::json_schema(&json!({"type": "colour"})),
        Constraint::json_schema(&json!({"type": "integer", "minimum": 2, "maximum": 1})),
        Constraint::json_schema(&json!({"$ref": "#/$defs/absent"})),
        Constraint::regex("(a"),
    ] {
        assert!(matches!(
            constraint.and_then(|constraint| generate(&model, constraint, 0)),
            Err(Error::Constraint { .. })
        ));
    }
}
