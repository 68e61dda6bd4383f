//! `/v1/models`

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use crate::api::catalog;
use crate::api::endpoint::unix_seconds;
use crate::error::ApiError;
use crate::models::{Models, ServedModel};

/// Also with the fields that Anthropic's clients read at this path.
pub async fn list(State(models): State<Arc<Models>>) -> Result<Json<Value>, ApiError> {
    catalog::in_turn(move || {
        let cards = Vec::from_iter(models.current().iter().map(|model| card(&models, model)));
        Ok(Json(
            json!({"object": "list", "data": cards, "has_more": false}),
        ))
    })
    .await
}

pub async fn one(
    State(models): State<Arc<Models>>,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, ApiError> {
    let name = name.map(|name| name.0).unwrap_or_default();
    catalog::in_turn(move || Ok(Json(card(&models, &*models.find(&name)?)))).await
}

fn card(models: &Models, model: &ServedModel) -> Value {
    json!({
        "id": model.name,
        "object": "model",
        "created": unix_seconds(models.started),
        "owned_by": "llama-hip",
        "max_model_len": catalog::context_size(model),
        "type": "model",
        "display_name": model.name,
        "created_at": humantime::format_rfc3339_seconds(models.started).to_string(),
    })
}
