//! The form that an answer must have, as the clients of OpenAI, llama-server and vLLM ask for it.

use llama_hip::worker::ConstraintSpec;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fields::{Fields, is_empty};
use crate::error::ApiError;

/// `None` for a value of the wrong type.
type Reader = fn(&Value) -> Option<ConstraintSpec>;

const FIELDS: &[(&str, Reader, &str)] = &[
    ("json_schema", schema, "a JSON Schema"),
    ("guided_json", schema, "a JSON Schema"),
    ("structured_outputs.json", schema, "a JSON Schema"),
    ("structured_outputs.json_object", object, "true"),
    ("grammar", grammar, "a string"),
    ("guided_grammar", grammar, "a string"),
    ("structured_outputs.grammar", grammar, "a string"),
    ("guided_regex", regex, "a string"),
    ("structured_outputs.regex", regex, "a string"),
    ("guided_choice", choice, "an array of strings"),
    ("structured_outputs.choice", choice, "an array of strings"),
];

#[derive(Deserialize)]
struct Params {
    response_format: Option<Format>,
    /// Only its type is checked here.
    #[serde(rename = "structured_outputs")]
    _structured_outputs: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a type")]
struct Format {
    r#type: Kind,
    json_schema: Option<Map<String, Value>>,
    schema: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Text,
    JsonObject,
    JsonSchema,
}

pub fn read(fields: &Fields) -> Result<Option<ConstraintSpec>, ApiError> {
    let format = fields.read::<Params>()?.response_format;
    let format = format.and_then(Format::into_spec);
    let mut found = format.map(|form| ("response_format", form));
    for &(name, read, expected) in FIELDS {
        let value = fields.get(name);
        let Some(value) = value.filter(|&value| !is_empty(value) && value != false) else {
            continue;
        };
        let form = read(value).ok_or_else(|| {
            ApiError::invalid(name, format!("it is not {expected}"), "correct it")
        })?;
        match (&found, &form) {
            (None, _) => found = Some((name, form)),
            (Some((_, earlier)), _) if narrows(&form, earlier) => found = Some((name, form)),
            (Some((_, earlier)), _) if narrows(earlier, &form) => {}
            (Some((_, earlier)), _) if *earlier == form => {}
            (Some((other, _)), _) => {
                let cause = format!("`{other}` asks for another form");
                return Err(ApiError::invalid(name, cause, "send one of them"));
            }
        }
    }
    Ok(found.map(|(_, form)| form))
}

impl Format {
    fn into_spec(self) -> Option<ConstraintSpec> {
        let wrapped = self.json_schema.and_then(|mut wrapper| {
            if let Some(schema) = wrapper.remove("schema") {
                return Some(schema).filter(|schema| !schema.is_null());
            }
            // What has more than a wrapper's own fields is the schema itself.
            wrapper.retain(|key, _| !["name", "description", "strict"].contains(&key.as_str()));
            (!wrapper.is_empty()).then(|| wrapper.into())
        });
        let beside = self.schema.filter(|schema| !is_empty(schema));
        match self.r#type {
            Kind::Text => None,
            Kind::JsonObject | Kind::JsonSchema => {
                Some(wrapped.or(beside).map_or_else(any_object, json_schema))
            }
        }
    }
}

pub fn any_object() -> ConstraintSpec {
    ConstraintSpec::JsonSchema(json!({"type": "object"}))
}

/// Clients send a schema as JSON or as its text.
pub fn json_schema(schema: Value) -> ConstraintSpec {
    match schema {
        Value::String(text) => ConstraintSpec::JsonSchemaText(text),
        schema => ConstraintSpec::JsonSchema(schema),
    }
}

/// A schema may come beside a request for any object.
fn narrows(narrow: &ConstraintSpec, wide: &ConstraintSpec) -> bool {
    matches!(
        narrow,
        ConstraintSpec::JsonSchema(_) | ConstraintSpec::JsonSchemaText(_)
    ) && *wide == any_object()
}

fn schema(value: &Value) -> Option<ConstraintSpec> {
    (value.is_object() || value.is_string()).then(|| json_schema(value.clone()))
}

fn object(value: &Value) -> Option<ConstraintSpec> {
    value.is_boolean().then(any_object)
}

fn grammar(value: &Value) -> Option<ConstraintSpec> {
    Some(ConstraintSpec::Gbnf(value.as_str()?.into()))
}

fn regex(value: &Value) -> Option<ConstraintSpec> {
    Some(ConstraintSpec::Regex(value.as_str()?.into()))
}

fn choice(value: &Value) -> Option<ConstraintSpec> {
    let escaped = |character: char| match character.is_alphanumeric() {
        true => character.to_string(),
        false => format!(r"\x{{{:x}}}", u32::from(character)),
    };
    let literal = |text: &Value| Some(String::from_iter(text.as_str()?.chars().map(escaped)));
    let choices: Option<Vec<_>> = value.as_array()?.iter().map(literal).collect();
    Some(ConstraintSpec::Regex(choices?.join("|")))
}
