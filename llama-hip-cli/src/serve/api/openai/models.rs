//! `/v1/models`

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use crate::serve::api::catalog;
use crate::serve::api::endpoint::unix_seconds;
use crate::serve::error::ApiError;
use crate::serve::fleet::{Fleet, Served};

/// Also with the fields that Anthropic's clients read at this path.
pub async fn list(State(fleet): State<Arc<Fleet>>) -> Result<Json<Value>, ApiError> {
    catalog::in_turn(move || {
        let cards = Vec::from_iter(fleet.models.iter().map(|model| card(&fleet, model)));
        Ok(Json(
            json!({"object": "list", "data": cards, "has_more": false}),
        ))
    })
    .await
}

pub async fn one(
    State(fleet): State<Arc<Fleet>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, ApiError> {
    let name = name.map(|name| name.0).unwrap_or_default();
    catalog::in_turn(move || Ok(Json(card(&fleet, fleet.find(&name)?)))).await
}

fn card(fleet: &Fleet, model: &Served) -> Value {
    json!({
        "id": model.name(),
        "object": "model",
        "created": unix_seconds(fleet.started),
        "owned_by": "llama-hip",
        "max_model_len": catalog::context_size(model),
        "type": "model",
        "display_name": model.name(),
        "created_at": humantime::format_rfc3339_seconds(fleet.started).to_string(),
    })
}
