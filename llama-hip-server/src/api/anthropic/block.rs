//! From a block of Anthropic's content to text and pictures.

use serde::Deserialize;
use serde_json::Value;

use crate::api::content::json::{elements, parse, readable, text};
use crate::api::content::{self, Piece, Unreadable};
use crate::error::ApiError;

/// The fields that are shown before a block's content, by its type.
const LABELS: &[(&str, &str, &str)] = &[
    ("document", "title", "Document"),
    ("document", "context", "Context"),
    ("search_result", "title", "Search result"),
    ("search_result", "source", "Source"),
    ("web_fetch_result", "url", "Source"),
];

#[derive(Deserialize)]
#[serde(expecting = "a block with a type")]
struct Block<'a> {
    r#type: &'a str,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

pub fn read(
    block: &Value,
    param: &str,
    unreadable: Unreadable,
    pieces: &mut Vec<Piece>,
) -> Result<(), ApiError> {
    if let Value::String(text) = block {
        pieces.push(Piece::Text(text.clone()));
        return Ok(());
    }
    let Block { r#type: kind } = parse(block, param)?;
    for (_, field, label) in LABELS.iter().filter(|label| label.0 == kind) {
        let value = Some(text(block, field)).filter(|value| !value.is_empty());
        pieces.extend(value.map(|value| Piece::Text(format!("{label}: {value}"))));
    }
    let mut read_content = |holder: &Value| {
        elements(&holder["content"], &format!("{param}.content"))
            .try_for_each(|(block, param)| read(block, &param, unreadable, pieces))
    };
    let source = &block["source"];
    // A data URL is taken in the place of an address.
    let data = source["data"].as_str().or(source["url"].as_str());
    let piece = match (kind, text(source, "type"), data) {
        ("text", ..) => Ok(Piece::Text(parse::<Text>(block, param)?.text)),
        ("document", "content", _) => return read_content(source),
        ("search_result" | "web_fetch_result", ..) => return read_content(block),
        ("document", "text", Some(text)) => Ok(Piece::Text(text.into())),
        ("document", _, Some(data)) => Piece::file(data, param),
        ("image", _, Some(data)) => Piece::picture(data, param),
        ("document" | "image" | "container_upload", ..) => Err(content::not_sent(param)),
        ("tool_reference", ..) => Ok(Piece::found_tool(text(block, "tool_name"))),
        _ => Ok(Piece::Text(readable(block).to_string())),
    };
    pieces.push(unreadable.settle(piece)?);
    Ok(())
}
