//! The settings of real generation. The peer in examples/peer has the same.

use llama_hip::{Constraint, GenerateOptions};

use crate::result::Result;

pub const NAMES: [&str; 5] = ["default", "top-p", "penalties", "json-string", "json-keys"];

pub fn options(name: &str) -> Result<GenerateOptions> {
    // Random weights repeat themselves, and drafts would hide what sampling costs.
    let default = GenerateOptions::new().speculate(false);
    let top_p = default.clone().top_k(0).min_p(0.0);
    Ok(match name {
        "top-p" => top_p,
        "penalties" => top_p
            .repeat_penalty(1.1)
            .frequency_penalty(0.1)
            .presence_penalty(0.1),
        "json-string" => default.constraint(Constraint::parse_json_schema(include_str!(
            "long-string.json"
        ))?),
        "json-keys" => default.constraint(Constraint::parse_json_schema(include_str!(
            "fixed-keys.json"
        ))?),
        _ => default,
    })
}
