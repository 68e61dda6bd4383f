//! A schema as the constraint of an answer.

use serde_json::{Map, Value};

use super::check::Check;
use super::document::{Document, ROOT};
use super::error::KeywordError;
use super::{lark, plan, read};
use crate::stack::on_deep_stack;
use crate::{Error, Result, json};

/// A grammar in llguidance's Lark, and the check of what it cannot enforce.
type Prepared = (String, Option<Check>);

/// A schema from its text.
pub fn parse(text: &str) -> Result<Value> {
    json::check_size("the schema", text.len(), json::MAX_BYTES)?;
    serde_json::from_str(text).map_err(|error| {
        Error::invalid(
            "the schema",
            format!("it is not JSON: {error}"),
            "correct it there",
        )
    })
}

pub fn for_answer(schema: &Value) -> Result<Prepared> {
    json::check_limits("the schema", schema)?;
    let schema = unwrapped(schema);
    let refuse = |problem: &str| {
        Error::invalid(
            "the schema",
            problem,
            r#"give a JSON Schema, such as {"type": "object"}"#,
        )
    };
    if !schema.is_object() && *schema != true {
        return Err(refuse("it is not a JSON object"));
    }
    on_deep_stack(|| {
        let document = read::read(schema).map_err(KeywordError::in_answer)?;
        if document[ROOT].allows_all() && schema.as_object().is_some_and(has_foreign_key) {
            return Err(refuse(
                "it has no keyword of JSON Schema, and looks like an example of the answer",
            ));
        }
        prepare(document).map_err(KeywordError::in_answer)
    })
}

/// For the schema that schemars gives a Rust type.
pub fn for_type(schema: &Value) -> Result<Prepared> {
    on_deep_stack(|| {
        read::read(schema)
            .and_then(|document| {
                prepare(Document {
                    variants_may_overlap: true,
                    ..document
                })
            })
            .map_err(KeywordError::in_answer)
    })
}

fn prepare(document: Document) -> Result<Prepared, KeywordError> {
    let (grammar, needs_check) = lark::write(&document, &plan::build(&document)?)?;
    Ok((grammar, needs_check.then(|| Check::new(document))))
}

/// The schema within one of OpenAI's response formats.
fn unwrapped(value: &Value) -> &Value {
    let is_wrapping = |(key, field): (&String, &Value)| match key.as_str() {
        "type" => field == "json_schema" || field == "json_object",
        key => ["name", "description", "strict", "schema", "json_schema"].contains(&key),
    };
    let wrapper = value
        .as_object()
        .filter(|fields| fields.iter().all(is_wrapping));
    wrapper
        .and_then(|fields| fields.get("json_schema").or(fields.get("schema")))
        .map_or(value, unwrapped)
}

fn has_foreign_key(schema: &Map<String, Value>) -> bool {
    const ANNOTATIONS: [&str; 8] = [
        "title",
        "description",
        "default",
        "examples",
        "definitions",
        "deprecated",
        "readOnly",
        "writeOnly",
    ];
    schema.keys().any(|key| {
        !(key.starts_with('$') || key.starts_with("x-") || ANNOTATIONS.contains(&key.as_str()))
    })
}
