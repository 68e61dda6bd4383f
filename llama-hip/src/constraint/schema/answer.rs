//! A schema as the constraint of an answer.

use serde_json::{Map, Value};

use super::check::Check;
use super::document::{Document, ROOT};
use super::fault::Fault;
use super::{lark, plan, read};
use crate::stack::on_deep_stack;
use crate::{Error, Result};

/// A grammar in llguidance's Lark, and the check of what it cannot enforce.
type Prepared = (String, Option<Check>);

pub(crate) fn for_answer(schema: &Value) -> Result<Prepared> {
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
        let document = read::read(schema).map_err(Fault::in_answer)?;
        if document[ROOT].allows_all() && schema.as_object().is_some_and(has_foreign_key) {
            return Err(refuse(
                "it has no keyword of JSON Schema, and looks like an example of the answer",
            ));
        }
        prepare(document).map_err(Fault::in_answer)
    })
}

pub(crate) fn for_type<T: schemars::JsonSchema>() -> Result<Prepared> {
    let schema = schemars::schema_for!(T).to_value();
    on_deep_stack(|| {
        read::read(&schema)
            .and_then(|document| {
                prepare(Document {
                    variants_may_overlap: true,
                    ..document
                })
            })
            .map_err(Fault::in_answer)
    })
}

fn prepare(document: Document) -> Result<Prepared, Fault> {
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
