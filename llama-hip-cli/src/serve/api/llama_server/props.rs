//! `/props`

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::flags::SamplingFlags;
use crate::serve::api::{catalog, openai};
use crate::serve::error::ApiError;
use crate::serve::fleet::Fleet;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    model: String,
}

pub async fn props(
    State(fleet): State<Arc<Fleet>>,
    named: Result<Query<Named>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let served = Arc::clone(fleet.find(&named.map(|named| named.0).unwrap_or_default().model)?);
    catalog::in_turn(move || {
        let (model, flags) = (catalog::describe(&served)?, &served.spec.worker.flags);
        Ok(Json(json!({
            "default_generation_settings": {
                "n_ctx": catalog::context_size(&served),
                "params": params(&flags.sampling),
            },
            "total_slots": flags.parallel,
            "model_alias": served.name(),
            // The server's folders are not its clients' business.
            "model_path": model.path.file_name().map(|name| name.to_string_lossy()),
            "chat_template": model.template.unwrap_or_default(),
            "modalities": {"vision": model.projector.is_some(), "audio": false},
            "build_info": openai::FINGERPRINT,
            "is_sleeping": served.link().is_none(),
        })))
    })
    .await
}

/// Those that a flag has set, in llama-server's names.
fn params(sampling: &SamplingFlags) -> Map<String, Value> {
    let Value::Object(mut params) = json!(sampling) else {
        return Map::new();
    };
    params.retain(|_, value| !value.is_null());
    for (ours, theirs) in [
        ("max_tokens", "n_predict"),
        ("penalty_window", "repeat_last_n"),
    ] {
        let value = params.remove(ours);
        params.extend(value.map(|value| (theirs.into(), value)));
    }
    params
}
