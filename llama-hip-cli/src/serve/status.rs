//! `/health` and `/metrics`

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::error::{ApiError, Dialect};
use super::fleet::{Fleet, Served};
use super::http::HasKey;
use super::metrics::{BUCKETS, Counts};
use crate::problem::Problem;

/// 503 only when a server's only model is down. Names and causes are for those with the key.
pub async fn health(
    State(fleet): State<Arc<Fleet>>,
    Extension(HasKey(has_key)): Extension<HasKey>,
) -> Response {
    let down = fleet
        .models
        .iter()
        .filter(|model| model.status().next_try.is_some())
        .count();
    let (status, mut body) = match down {
        0 => (StatusCode::OK, json!({"status": "ok"})),
        _ if fleet.only().is_none() => (StatusCode::OK, json!({"status": "degraded"})),
        _ => {
            let why = fleet.models[0]
                .status()
                .last_failure
                .clone()
                .filter(|_| has_key);
            let why = why.map_or_else(
                || Problem::new("the model is down", "the log says why"),
                |error| error.problem,
            );
            let mut body = ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "engine_stopped", why)
                .body(Dialect::OpenAi);
            body["status"] = "down".into();
            (StatusCode::SERVICE_UNAVAILABLE, body)
        }
    };
    if has_key {
        body["models"] = fleet.models.iter().map(|model| describe(model)).collect();
    }
    (status, Json(body)).into_response()
}

fn describe(model: &Served) -> Value {
    let (link, status) = (model.link(), model.status().clone());
    json!({
        "name": model.name(),
        "state": match &link {
            Some(_) => "ready",
            None if status.is_loading => "loading",
            None if status.next_try.is_some() => "failed",
            None => "unloaded",
        },
        "pid": link.as_ref().and_then(|link| link.process_id),
        "backend": link.as_ref().map(|link| &link.card.backend),
        "restarts": model.metrics.update(|counts| counts.restarts),
        "failures_in_a_row": status.failures_in_a_row,
        "retry_in_seconds": status.next_try.map(|next| (next - Instant::now()).as_secs_f64()),
        "last_error": status.last_failure.map(|error| error.problem.to_string()),
    })
}

struct Sample {
    /// With the model's, and open for more.
    labels: String,
    counts: Counts,
    memory: Option<u64>,
}

type Reading = fn(&Sample) -> f64;

/// A name that ends in `_total` is a counter's, and any other a gauge's.
const PLAIN: &[(&str, &str, Reading)] = &[
    ("model_loaded", "Whether the model is loaded.", |it| {
        it.memory.is_some().into()
    }),
    (
        "memory_bytes",
        "The memory of the weights and contexts, on all devices.",
        |it| it.memory.unwrap_or(0) as f64,
    ),
    (
        "requests_waiting",
        "Requests that wait for a slot, or for the model to load.",
        |it| it.counts.waiting as f64,
    ),
    ("requests_running", "Requests that are generating.", |it| {
        it.counts.running as f64
    }),
    (
        "prompt_tokens_total",
        "Tokens of finished requests' prompts.",
        |it| it.counts.usage.prompt_tokens as f64,
    ),
    (
        "cached_tokens_total",
        "Those of them that were not evaluated again.",
        |it| it.counts.usage.cached_tokens as f64,
    ),
    (
        "prompt_seconds_total",
        "Time that requests spent on their prompts.",
        |it| it.counts.usage.prompt_time.as_secs_f64(),
    ),
    (
        "generated_tokens_total",
        "Tokens of finished answers.",
        |it| it.counts.usage.generated_tokens as f64,
    ),
    (
        "generation_seconds_total",
        "Time that requests spent generating.",
        |it| it.counts.usage.generation_time.as_secs_f64(),
    ),
    (
        "drafted_tokens_total",
        "Tokens that were guessed ahead.",
        |it| it.counts.usage.drafted_tokens as f64,
    ),
    (
        "accepted_tokens_total",
        "Guesses that the model agreed with.",
        |it| it.counts.usage.accepted_tokens as f64,
    ),
    ("loads_total", "Times that the model was loaded.", |it| {
        it.counts.loads as f64
    }),
    (
        "restarts_total",
        "Those of them that followed a failure.",
        |it| it.counts.restarts as f64,
    ),
    (
        "failures_total",
        "Workers that died, hung or could not load.",
        |it| it.counts.failures as f64,
    ),
];

/// Prometheus's text format, version 0.0.4.
pub async fn metrics(State(fleet): State<Arc<Fleet>>) -> impl IntoResponse {
    let sample = |model: &Arc<Served>| Sample {
        labels: format!(
            "model=\"{}\"",
            model
                .name()
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        ),
        counts: model.metrics.update(|counts| counts.clone()),
        memory: model.link().map(|link| link.memory().bytes),
    };
    let text = expose(&Vec::from_iter(fleet.models.iter().map(sample))).unwrap_or_default();
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    )
}

fn expose(samples: &[Sample]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    let family = |name: &str, kind: &str, help: &str| {
        format!("# HELP llama_hip_{name} {help}\n# TYPE llama_hip_{name} {kind}\n")
    };
    for (name, help, read) in PLAIN {
        text += &family(
            name,
            if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            },
            help,
        );
        for sample in samples {
            writeln!(
                text,
                "llama_hip_{name}{{{}}} {}",
                sample.labels,
                read(sample)
            )?;
        }
    }
    text += &family(
        "requests_total",
        "counter",
        "Requests that have ended, by ok, cancelled or an error's code.",
    );
    for Sample { labels, counts, .. } in samples {
        for (outcome, count) in &counts.outcomes {
            writeln!(
                text,
                "llama_hip_requests_total{{{labels},outcome=\"{outcome}\"}} {count}"
            )?;
        }
    }
    let name = "time_to_first_token_seconds";
    text += &family(
        name,
        "histogram",
        "From a request's arrival, so with any wait.",
    );
    for Sample { labels, counts, .. } in samples {
        let mut count = 0;
        for (bound, within) in BUCKETS.iter().zip(counts.first_tokens) {
            count += within;
            writeln!(
                text,
                "llama_hip_{name}_bucket{{{labels},le=\"{}\"}} {count}",
                bound.to_string().replace("inf", "+Inf")
            )?;
        }
        writeln!(
            text,
            "llama_hip_{name}_sum{{{labels}}} {}",
            counts.first_token_seconds
        )?;
        writeln!(text, "llama_hip_{name}_count{{{labels}}} {count}")?;
    }
    Ok(text)
}
