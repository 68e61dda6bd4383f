//! Which model a request names. A name is only ever compared, and never opened or fetched.

use axum::http::StatusCode;
use llama_hip::Diagnostic;

use crate::error::ApiError;

const LISTED: usize = 20;

/// As clients set up for Ollama write it too.
fn plain(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let name = name.strip_suffix(":latest").unwrap_or(&name);
    let unprefixed = ["ollama:", "hf:", "hf.co/"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    unprefixed.unwrap_or(name).into()
}

/// An only model answers to any name.
pub fn choose(names: &[&str], wanted: &str) -> Result<usize, ApiError> {
    if let Some(index) = names
        .iter()
        .position(|&name| name == wanted || names.len() == 1)
    {
        return Ok(index);
    }
    let spelling = plain(wanted);
    let cause =
        match Vec::from_iter((0..names.len()).filter(|&index| plain(names[index]) == spelling))[..]
        {
            [index] => return Ok(index),
            [] if wanted.is_empty() => "the request names no `model`".into(),
            [] => format!("the model {wanted:.200?} was not found"),
            _ => format!("several models answer to {wanted:.200?}"),
        };
    let more = if names.len() > LISTED {
        ", or another in /v1/models"
    } else {
        ""
    };
    let fix = format!(
        "name one of {}{more}",
        names[..names.len().min(LISTED)].join(", ")
    );
    Err(ApiError::new(
        StatusCode::NOT_FOUND,
        "model_not_found",
        Diagnostic::new(cause, fix),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_taken_as_clients_spell_it_unless_that_is_ambiguous() {
        let names = ["ollama:qwen3:latest", "hf:Org/Model:Q8_0", "twin", "TWIN"];
        for (wanted, index) in [
            ("qwen3", 0),
            (" Qwen3:latest", 0),
            ("hf.co/org/model:q8_0", 1),
            ("TWIN", 3),
        ] {
            assert_eq!(choose(&names, wanted).ok(), Some(index), "{wanted}");
        }
        for wanted in ["", "Twin", "qwen3:8b", "./twin"] {
            assert!(choose(&names, wanted).is_err(), "{wanted}");
        }
        assert_eq!(choose(&["only"], "gpt-4o").ok(), Some(0));
    }
}
