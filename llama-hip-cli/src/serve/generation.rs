//! The way of a chat or a completion, from its body to its answer.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use llama_hip::GenerateOptions;
use serde::Deserialize;

use super::body::Body;
use super::delivery::Answer;
use super::endpoint::Endpoint;
use super::error::ApiError;
use super::form::Form;
use super::settings;
use super::state::{Server, blocking};
use crate::flags::Builder;

/// Well under the minute after which proxies give up on a silent stream.
const PING_SECONDS: i32 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delivery {
    stream: bool,
    stream_options: StreamOptions,
    sse_ping_interval: Option<i32>,
}

#[derive(Default, Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// Dropping the future or the response, as a closed connection does, cancels the request.
pub async fn answer<E: Endpoint>(
    State(server): State<Arc<Server>>,
    body: Body,
) -> Result<Response, ApiError> {
    let shared = Arc::clone(&server);
    let reading = body.read(move |mut fields| {
        let options = settings::read(&mut fields, &shared)?;
        let delivery: Delivery = fields.read()?;
        Ok((options, delivery, Form::read(&fields)?, E::read(&fields)?))
    });
    let (options, delivery, form, request) = reading.await?;

    let interest = server.interest();
    let (shared, options) = (Arc::clone(&server), options.cancel(interest.flag()));
    let replies = blocking(move || {
        let constraint = form.map(Form::constraint).transpose()?;
        let options = options.with(constraint, GenerateOptions::constraint);
        request.start(&shared, options)
    });
    let answer = Answer::new(server, replies.await?, interest);
    if !delivery.stream {
        return answer.whole::<E>().await;
    }
    let ping = match delivery.sse_ping_interval.unwrap_or(PING_SECONDS) {
        ..=0 => Duration::MAX,
        seconds => Duration::from_secs(seconds.unsigned_abs().into()),
    };
    let wants_usage = delivery.stream_options.include_usage == Some(true);
    Ok(answer.stream::<E>(wants_usage, ping))
}
