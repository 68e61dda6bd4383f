//! The schema of a Rust type, as a tool shows it to the model.

use serde_json::{Map, Value};

/// The schema of `T`, narrowed to what deserializes and is worth generating.
pub fn of<T: schemars::JsonSchema>() -> Value {
    let mut schema = schemars::schema_for!(T).to_value();
    if let Value::Object(root) = &mut schema {
        root.shift_remove("$schema");
    }
    narrow(&mut schema, false);
    schema
}

/// `is_part` marks a schema whose properties are only some of an object's, as `#[serde(flatten)]` makes.
fn narrow(schema: &mut Value, is_part: bool) {
    const COMBINERS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
    let Value::Object(schema) = schema else {
        return;
    };
    bound_integer(schema);
    let has_properties = schema.contains_key("properties");
    let is_combined = COMBINERS
        .iter()
        .chain(&["$ref"])
        .any(|&key| schema.contains_key(key));
    if has_properties && !is_combined && !is_part {
        // Otherwise a model may invent properties without end.
        schema.entry("additionalProperties").or_insert(false.into());
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(children)) => {
                children.values_mut().for_each(|child| narrow(child, false))
            }
            ("prefixItems", Value::Array(children)) => {
                children.iter_mut().for_each(|child| narrow(child, false))
            }
            ("items" | "additionalProperties", child) => narrow(child, false),
            (key, Value::Array(branches)) if COMBINERS.contains(&key) => {
                let are_parts = is_part || has_properties || key == "allOf";
                branches
                    .iter_mut()
                    .for_each(|branch| narrow(branch, are_parts));
            }
            _ => {}
        }
    }
}

/// schemars gives the range of a wide integer only as a format, which does not constrain.
fn bound_integer(schema: &mut Map<String, Value>) {
    /// Templates may print a wider bound in floating point.
    const EXACT: i64 = (1 << 53) - 1;
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint32") => (0, u32::MAX.into()),
        Some("int" | "int64" | "int128") => (-EXACT, EXACT),
        Some("uint" | "uint64" | "uint128") => (0, EXACT),
        _ => return,
    };
    schema.entry("minimum").or_insert(minimum.into());
    schema.entry("maximum").or_insert(maximum.into());
}
