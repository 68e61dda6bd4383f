//! `/api/tags`, `/api/show`, `/api/ps` and `/api/pull`. None of them loads a model.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use llama_hip::MetadataValue;
use llama_hip_models::Description;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::api::catalog::{self, describe};
use crate::api::request::ApiRequest;
use crate::error::ApiError;
use crate::models::{Models, ServedModel};

/// For a model that is never unloaded. Ollama too gives a far date.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub async fn tags(State(models): State<Arc<Models>>) -> Result<Json<Value>, ApiError> {
    listing(move || {
        models
            .current()
            .iter()
            .map(|model| entry(model, &models))
            .collect()
    })
    .await
}

pub async fn loaded(State(models): State<Arc<Models>>) -> Result<Json<Value>, ApiError> {
    let running = |model: &ServedModel, models: &Models| {
        let status = model.status();
        let (ready, info, mut entry) = (status.ready?, status.info?, entry(model, models));
        // Ollama's clients show "100% GPU" only where the two are equal.
        let on_gpus: u64 = info
            .placement
            .accelerators()
            .iter()
            .map(|it| it.bytes)
            .sum();
        entry["size"] = (on_gpus + info.placement.working_cpu().map_or(0, |cpu| cpu.bytes)).into();
        entry["size_vram"] = on_gpus.into();
        entry["context_length"] = catalog::context_size(model).into();
        entry["expires_at"] = date(SystemTime::now() + ready.unloads_in.unwrap_or(CENTURY));
        Some(entry)
    };
    listing(move || {
        models
            .current()
            .iter()
            .filter_map(|model| running(model, &models))
            .collect()
    })
    .await
}

pub async fn show(request: ApiRequest) -> Result<Json<Value>, ApiError> {
    let showing = request.read(|_, target| {
        let model = describe(&target.model)?;
        let mut metadata = Map::from_iter(
            model
                .info
                .keys()
                .filter_map(|key| Some((key.into(), plain(model.info.get(key)?)))),
        );
        metadata.remove("tokenizer.chat_template");
        metadata.insert(
            "general.parameter_count".into(),
            model.info.parameter_count().into(),
        );
        // Clients size their prompts by either, so both say what is served.
        let mut parameters = String::new();
        if let Some(tokens) = catalog::context_size(&target.model) {
            let key = format!("{}.context_length", model.info.architecture());
            metadata.insert(key, tokens.into());
            parameters = format!("{:30} {tokens}", "num_ctx");
        }
        Ok(Json(json!({
            "details": details(Some(&model)),
            "model_info": metadata,
            "capabilities": model.capabilities(),
            "template": model.template.unwrap_or_default(),
            "system": model.info.defaults().system.as_deref().unwrap_or_default(),
            "modelfile": "",
            "parameters": parameters,
            "modified_at": date(model.modified),
        })))
    });
    showing.await
}

/// Clients pull a model to be sure that it is there. Nothing is downloaded for a request.
pub async fn pull(request: ApiRequest) -> Result<impl IntoResponse, ApiError> {
    let finding = request.read(|fields, target| {
        describe(&target.model)?;
        Ok(match fields.get("stream") {
            Some(Value::Bool(false)) => "application/json",
            _ => "application/x-ndjson",
        })
    });
    let content_type = finding.await?;
    Ok((
        [(header::CONTENT_TYPE, content_type)],
        format!("{}\n", json!({"status": "success"})),
    ))
}

async fn listing(
    entries: impl FnOnce() -> Vec<Value> + Send + 'static,
) -> Result<Json<Value>, ApiError> {
    catalog::in_turn(move || Ok(Json(json!({"models": entries()})))).await
}

/// A model that cannot be read is listed all the same, and a request for it learns why.
fn entry(served: &ServedModel, models: &Models) -> Value {
    let model = describe(served).ok();
    let (bytes, modified) = model
        .as_ref()
        .map_or((0, models.started), |model| (model.bytes, model.modified));
    // Clients use it as a key. Hashing the file itself would take minutes.
    let digest = Sha256::digest(format!("{} {bytes} {modified:?}", served.name));
    json!({
        "name": served.name,
        "model": served.name,
        "modified_at": date(modified),
        "size": bytes,
        "digest": ggml_hip_layout::files::hex(&digest),
        "details": details(model.as_ref()),
    })
}

fn details(model: Option<&Description>) -> Value {
    let family = model.map(|model| model.info.architecture());
    json!({
        "parent_model": "",
        "format": "gguf",
        "family": family.unwrap_or_default(),
        "families": Vec::from_iter(family),
        "parameter_size": model.map(Description::parameter_size).unwrap_or_default(),
        "quantization_level": model.and_then(Description::quantization).unwrap_or("unknown"),
    })
}

fn plain(value: MetadataValue<'_>) -> Value {
    match value {
        MetadataValue::Integer(number) => serde_json::Number::from_i128(number).into(),
        MetadataValue::Float(number) => number.into(),
        MetadataValue::Bool(is_on) => is_on.into(),
        MetadataValue::Text(text) => text.into(),
        _ => Value::Null,
    }
}

fn date(time: SystemTime) -> Value {
    let latest = SystemTime::UNIX_EPOCH + 10 * CENTURY;
    humantime::format_rfc3339_seconds(time.clamp(SystemTime::UNIX_EPOCH, latest))
        .to_string()
        .into()
}
