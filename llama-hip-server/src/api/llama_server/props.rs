//! `/props`

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use llama_hip::ChatOptions;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::api::{catalog, openai};
use crate::error::ApiError;
use crate::models::Models;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    model: String,
}

pub async fn props(
    State(models): State<Arc<Models>>,
    named: Result<Query<Named>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    catalog::in_turn(move || {
        let served = models.find(&named.map(|named| named.0).unwrap_or_default().model)?;
        let model = catalog::describe(&served)?;
        Ok(Json(json!({
            "default_generation_settings": {
                "n_ctx": catalog::context_size(&served),
                "params": params(&served.config.chat),
            },
            "total_slots": served.config.parallel(),
            "model_alias": served.name,
            // The server's folders are not its clients' business.
            "model_path": model.path.file_name().map(|name| name.to_string_lossy()),
            "chat_template": model.template.unwrap_or_default(),
            "modalities": {"vision": model.projector.is_some(), "audio": false},
            "build_info": openai::FINGERPRINT,
            "is_sleeping": served.status().ready.is_none(),
        })))
    })
    .await
}

/// The defaults that the server's settings give, in llama-server's names.
fn params(options: &ChatOptions) -> Map<String, Value> {
    const RENAMED: [(&str, &str); 3] = [
        ("max_tokens", "n_predict"),
        ("penalty_window", "repeat_last_n"),
        ("ignore_end", "ignore_eos"),
    ];
    const KEPT: &str =
        "stop seed temperature top_k top_p min_p repeat_penalty frequency_penalty presence_penalty";
    let set = &json!(options)["generate"];
    let names = KEPT.split(' ').map(|name| (name, name)).chain(RENAMED);
    let params = names.map(|(ours, theirs)| (theirs.into(), set[ours].clone()));
    params.filter(|(_, value)| !value.is_null()).collect()
}
