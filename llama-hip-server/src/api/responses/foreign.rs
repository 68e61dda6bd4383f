//! The items of tools that are not functions: OpenAI's hosted ones, and those that it defines for clients.

use serde_json::{Map, Value};

use crate::api::content::Piece;
use crate::api::content::json::{readable, text};
use crate::api::tools::arguments_text;
use crate::error::ApiError;

const BOOKKEEPING: &[&str] = &["type", "id", "call_id", "caller", "created_by", "execution"];
const ARGUMENTS: &[&str] = &["arguments", "action", "operation"];
/// A hosted tool has its outcome in the item of its call.
const OUTCOME: &[&str] = &["status", "error", "output", "outputs", "result", "results"];

fn fields(item: &Value, keep: impl Fn(&str) -> bool) -> Map<String, Value> {
    let Value::Object(mut fields) = readable(item) else {
        return Map::new();
    };
    fields
        .retain(|key, value| keep(key) && !BOOKKEEPING.contains(&key.as_str()) && !value.is_null());
    fields
}

/// The arguments of a call, in the form of the function that stands for its tool.
pub fn arguments(call: &Value) -> String {
    match ARGUMENTS.iter().find_map(|field| call.get(field)) {
        Some(arguments) => arguments_text(&readable(arguments)),
        None => Value::from(fields(call, |key| !OUTCOME.contains(&key))).to_string(),
    }
}

/// What came of a call, from its own item or from that of its output.
pub fn outcome(item: &Value, param: &str) -> Result<Piece, ApiError> {
    let picture = match text(item, "type") {
        "image_generation_call" => item["result"].as_str(),
        _ => item["output"]["image_url"].as_str(),
    };
    if let Some(picture) = picture {
        return Piece::picture(picture, param);
    }
    let mut outcome = fields(item, |key| OUTCOME.contains(&key));
    if outcome.len() > 1 && item["status"] == "completed" {
        outcome.shift_remove("status");
    }
    Ok(Piece::Text(match outcome.values().next() {
        Some(Value::String(only)) if outcome.len() == 1 => only.clone(),
        _ => Value::from(outcome).to_string(),
    }))
}
