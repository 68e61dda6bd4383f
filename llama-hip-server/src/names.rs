//! Which model a request names. A name is only ever compared, and never opened or fetched.

use std::collections::BTreeSet;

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

/// An only model answers to any name, but for that of one which has been `removed`.
pub fn choose(names: &[&str], removed: &BTreeSet<String>, wanted: &str) -> Result<usize, ApiError> {
    let spelling = plain(wanted);
    let takes_any = names.len() == 1 && !removed.iter().any(|name| plain(name) == spelling);
    if let Some(index) = names.iter().position(|&name| name == wanted || takes_any) {
        return Ok(index);
    }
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
    let fix = match &names[..names.len().min(LISTED)] {
        [] => "fetch a model with `llama-hip pull`, on the server's machine".into(),
        listed => format!("name one of {}{more}", listed.join(", ")),
    };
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
        let none = BTreeSet::new();
        let names = ["ollama:qwen3:latest", "hf:Org/Model:Q8_0", "twin", "TWIN"];
        for (wanted, index) in [
            ("qwen3", 0),
            (" Qwen3:latest", 0),
            ("hf.co/org/model:q8_0", 1),
            ("TWIN", 3),
        ] {
            assert_eq!(choose(&names, &none, wanted).ok(), Some(index), "{wanted}");
        }
        for wanted in ["", "Twin", "qwen3:8b", "./twin"] {
            assert!(choose(&names, &none, wanted).is_err(), "{wanted}");
        }
        assert_eq!(choose(&["only"], &none, "gpt-4o").ok(), Some(0));
        assert!(choose(&["only"], &["ollama:gone:latest".into()].into(), "gone").is_err());
    }
}
