//! What chats and completions share: their settings, and sending an answer whole or as a stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Json;
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use llama_hip::{Error, Event, FinishReason, GenerateOptions, Model, Output, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{Body, Fields};
use super::error::ApiError;
use super::state::{Server, blocking, now};
use crate::flags::SamplingFlags;

/// One endpoint's way to read a request, and to write the one choice of its answer.
pub trait Endpoint: Sized + Send + 'static {
    const ID_PREFIX: &str;
    const OBJECT: &str;
    const CHUNK_OBJECT: &str;

    fn start(
        server: &Server,
        fields: &Fields,
        options: GenerateOptions,
    ) -> Result<(Self, llama_hip::Response), ApiError>;

    fn whole(&mut self, output: &Output) -> Value;

    /// The chunk that comes before any event.
    fn opening(&self) -> Option<Value> {
        None
    }

    fn chunk(&mut self, event: Event) -> Option<Value>;

    /// The chunk that carries the finish reason.
    fn closing(&self) -> Value;
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delivery {
    stream: bool,
    stream_options: StreamOptions,
}

#[derive(Default, Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

/// Dropping the future or the response, as a closed connection does, cancels the request.
pub async fn answer<E: Endpoint>(server: Arc<Server>, body: Body) -> Result<Response, ApiError> {
    let model = server.name.clone();
    let (delivery, (mut endpoint, reply)) = blocking(move || {
        let fields = body.parse()?;
        fields.refuse("n", json!(1))?;
        fields.refuse("logit_bias", json!({}))?;
        let sampling: SamplingFlags = fields.read()?;
        let options = sampling.over(server.sampling.clone());
        Ok((
            fields.read::<Delivery>()?,
            E::start(&server, &fields, options)?,
        ))
    })
    .await?;

    static ANSWERS: AtomicU64 = AtomicU64::new(0);
    let (created, number) = (now(), ANSWERS.fetch_add(1, Ordering::Relaxed));
    let mut envelope = json!({
        "id": format!("{}-{created:x}{number:08x}", E::ID_PREFIX),
        "object": if delivery.stream { E::CHUNK_OBJECT } else { E::OBJECT },
        "created": created,
        "model": model,
    });
    if delivery.stream {
        let chunks = Chunks {
            endpoint,
            envelope,
            wants_usage: delivery.stream_options.include_usage == Some(true),
        };
        return Ok(chunks.stream(reply));
    }
    let output = finish(reply).await?;
    envelope["choices"] = choices(endpoint.whole(&output), Some(&output));
    envelope["usage"] = usage(&output);
    Ok(Json(envelope).into_response())
}

struct Chunks<E> {
    endpoint: E,
    envelope: Value,
    wants_usage: bool,
}

impl<E: Endpoint> Chunks<E> {
    fn stream(mut self, reply: llama_hip::Response) -> Response {
        let opening = self.endpoint.opening();
        let opening = opening.map(|choice| self.wrap(choices(choice, None)));
        let rest = stream::unfold(Some((self, reply)), async |state| {
            let (mut chunks, mut reply) = state?;
            let ending = match reply.next_event().await {
                Some(Ok(event)) => return Some((chunks.event(event), Some((chunks, reply)))),
                Some(Err(error)) => Err(error.into()),
                None => finish(reply).await,
            };
            Some((chunks.end(ending), None))
        });
        let lines = stream::iter(opening).chain(rest.flat_map(stream::iter));
        let events = lines.map(|line| Ok::<_, Infallible>(sse::Event::default().data(line)));
        Sse::new(events).into_response()
    }

    fn event(&mut self, event: Event) -> Vec<String> {
        let choice = self.endpoint.chunk(event);
        Vec::from_iter(choice.map(|choice| self.wrap(choices(choice, None))))
    }

    fn end(&mut self, ending: Result<Output, ApiError>) -> Vec<String> {
        let output = match ending {
            Ok(output) => output,
            // The status has been sent, so the failure is the last event.
            Err(error) => return vec![error.body().to_string()],
        };
        let mut lines = vec![self.wrap(choices(self.endpoint.closing(), Some(&output)))];
        if self.wants_usage {
            self.envelope["usage"] = usage(&output);
            lines.push(self.wrap(json!([])));
        }
        lines.push("[DONE]".into());
        lines
    }

    fn wrap(&mut self, choices: Value) -> String {
        self.envelope["choices"] = choices;
        self.envelope.to_string()
    }
}

async fn finish(reply: llama_hip::Response) -> Result<Output, ApiError> {
    let output = reply.finish().await?;
    match output.finish_reason {
        FinishReason::Cancelled => Err(Error::Cancelled.into()),
        _ => Ok(output),
    }
}

fn choices(mut choice: Value, finished: Option<&Output>) -> Value {
    let reason = finished.map(|output| match output.finish_reason {
        FinishReason::Length => "length",
        _ if output.tool_calls.is_empty() => "stop",
        _ => "tool_calls",
    });
    choice["index"] = 0.into();
    choice["finish_reason"] = reason.into();
    Value::Array(vec![choice])
}

fn usage(Output { usage, .. }: &Output) -> Value {
    json!({
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.generated_tokens,
        "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    })
}

/// A generated token's text, in which part of a character shows as U+FFFD, and its bytes.
pub fn spelling(model: &Model, token: Token) -> (String, &[u8]) {
    let bytes = model.token_bytes(token).unwrap_or_default();
    (String::from_utf8_lossy(bytes).into_owned(), bytes)
}
