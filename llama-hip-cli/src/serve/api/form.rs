//! The form that an answer must have, as the clients of OpenAI, llama-server and vLLM ask for it.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::fields::{Fields, is_empty};
use crate::serve::error::ApiError;
use crate::serve::task::Form;

/// `None` for a value of the wrong type.
type Reader = fn(&Value) -> Option<Form>;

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
struct Request {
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

pub fn read(fields: &Fields) -> Result<Option<Form>, ApiError> {
    let format = fields.read::<Request>()?.response_format;
    let format = format.and_then(Format::into_form);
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
            (None, _) | (Some((_, Form::Object)), Form::Schema(_)) => {
                found = Some((name, form));
            }
            (Some((_, Form::Schema(_))), Form::Object) => {}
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
    fn into_form(self) -> Option<Form> {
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
                Some(wrapped.or(beside).map_or(Form::Object, Form::Schema))
            }
        }
    }
}

fn schema(value: &Value) -> Option<Form> {
    (value.is_object() || value.is_string()).then(|| Form::Schema(value.clone()))
}

fn object(value: &Value) -> Option<Form> {
    value.is_boolean().then_some(Form::Object)
}

fn grammar(value: &Value) -> Option<Form> {
    Some(Form::Grammar(value.as_str()?.into()))
}

fn regex(value: &Value) -> Option<Form> {
    Some(Form::Regex(value.as_str()?.into()))
}

fn choice(value: &Value) -> Option<Form> {
    let escaped = |character: char| match character.is_alphanumeric() {
        true => character.to_string(),
        false => format!(r"\x{{{:x}}}", u32::from(character)),
    };
    let literal = |text: &Value| Some(String::from_iter(text.as_str()?.chars().map(escaped)));
    let choices: Option<Vec<_>> = value.as_array()?.iter().map(literal).collect();
    Some(Form::Regex(choices?.join("|")))
}
