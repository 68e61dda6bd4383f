//! What is generated under a generator's schema passes that generator's own validator.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::net::IpAddr;
use std::num::{NonZeroI32, NonZeroU8};
use std::path::{Path, PathBuf};
use std::process::Command;

use llama_hip::{Constraint, Model, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::sampling::{model, samples};

#[test]
#[expect(dead_code, reason = "deserializing is the test")]
fn schemars() {
    #[derive(Deserialize, JsonSchema)]
    struct Scalars {
        address: IpAddr,
        change: NonZeroI32,
        count: NonZeroU8,
        signed: i64,
        unsigned: u64,
        path: PathBuf,
        initial: Option<char>,
    }
    #[derive(Deserialize, JsonSchema)]
    struct CollectionsChecked {
        tags: BTreeSet<String>,
        scores: BTreeMap<String, f64>,
        pair: (bool, f32),
        bytes: [u8; 3],
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "kind", content = "of")]
    enum Expression {
        Zero,
        Number(i8),
        Negated(Box<Expression>),
        Sum(Box<Expression>, Box<Expression>),
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Size {
        Side(u8),
        Sides { width: u8, height: u8 },
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "unit")]
    enum Unit {
        Metre,
        Pixel { density: u16 },
    }
    #[derive(Deserialize, JsonSchema)]
    struct Unions {
        expression: Expression,
        size: Size,
        outcome: Result<bool, u8>,
        #[serde(flatten)]
        unit: Unit,
    }

    fn deserializes<T: JsonSchema + DeserializeOwned>(model: &Model) {
        let (constraint, tool) = (Constraint::of::<T>().unwrap(), Tool::of::<T>("f", ""));
        for text in samples(model, &T::schema_name(), &constraint, &tool) {
            assert_eq!(
                serde_json::from_str::<T>(&text)
                    .err()
                    .map(|error| error.to_string()),
                None,
                "{text}"
            );
        }
    }
    let model = model();
    deserializes::<Scalars>(&model);
    deserializes::<CollectionsChecked>(&model);
    deserializes::<Unions>(&model);
}

fn passes(interpreter: &str, script: &str) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("generators")
        .join(script);
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    };
    let schemas: Map<String, Value> =
        serde_json::from_slice(&run(Command::new(interpreter).arg(&script))).unwrap();
    assert!(!schemas.is_empty());
    let (model, mut pairs) = (model(), Vec::new());
    for (name, schema) in schemas {
        let constraint = Constraint::json_schema(&schema).unwrap();
        let texts = samples(&model, &name, &constraint, &Tool::new("f", "", schema));
        pairs.extend(texts.into_iter().map(|text| json!([name, text])));
    }
    let mut input = tempfile::tempfile().unwrap();
    write!(input, "{}", Value::from(pairs)).unwrap();
    input.rewind().unwrap();
    run(Command::new(interpreter)
        .arg(&script)
        .arg("validate")
        .stdin(input));
}

#[test]
#[ignore = "needs PYDANTIC_PYTHON, a Python with pydantic"]
fn generator_pydantic() {
    passes(
        &std::env::var("PYDANTIC_PYTHON").unwrap(),
        "pydantic_models.py",
    );
}

#[test]
#[ignore = "needs node, and zod in NODE_PATH"]
fn generator_zod() {
    passes("node", "zod_models.mjs");
}
