//! Sends an answer, whole or as a stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Json;
use axum::response::sse::{self, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, Stream, StreamExt};
use llama_hip::{Error, Event, FinishReason, Output, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use super::endpoint::{Endpoint, spelling};
use super::error::ApiError;
use super::state::{Interest, Server, blocking, now};

/// The replies to one request, one for each choice.
pub struct Answer {
    server: Arc<Server>,
    replies: Vec<llama_hip::Response>,
    interest: Interest,
}

#[derive(Serialize)]
struct Whole<L> {
    #[serde(flatten)]
    envelope: Value,
    choices: Vec<Choice<L>>,
    usage: Value,
}

#[derive(Serialize)]
struct Choice<L> {
    #[serde(flatten)]
    fields: Value,
    logprobs: Option<L>,
}

impl Answer {
    pub fn new(server: Arc<Server>, replies: Vec<llama_hip::Response>, interest: Interest) -> Self {
        Self {
            server,
            replies,
            interest,
        }
    }

    pub async fn whole<E: Endpoint>(self) -> Result<Response, ApiError> {
        let (envelope, mut outputs) = (self.envelope(E::ID_PREFIX, E::OBJECT), Vec::new());
        for reply in self.replies {
            outputs.push(finish(reply).await?);
        }
        let model = self.server.model.clone();
        // With log-probabilities, it can be tens of megabytes.
        blocking(move || {
            let choices = outputs.iter().enumerate().map(|(index, output)| Choice {
                fields: numbered(E::whole(output), index, Some(output)),
                logprobs: (!output.logprobs.is_empty())
                    .then(|| E::logprobs(&model, &output.logprobs, 0)),
            });
            let whole = Whole {
                envelope,
                choices: choices.collect(),
                usage: usage(&Vec::from_iter(outputs.iter().map(|output| output.usage))),
            };
            Ok(Json(whole).into_response())
        })
        .await
    }

    /// A comment line goes out whenever the replies have been silent for `ping`.
    pub fn stream<E: Endpoint>(self, wants_usage: bool, ping: Duration) -> Response {
        let mut chunks = Chunks {
            envelope: self.envelope(E::ID_PREFIX, E::CHUNK_OBJECT),
            server: self.server,
            wants_usage,
            offsets: vec![0; self.replies.len()],
            finished: Vec::new(),
            _interest: self.interest,
        };
        let openings = (0..self.replies.len())
            .filter_map(|index| Some(chunks.wrap(vec![numbered(E::opening()?, index, None)])));
        let openings = Vec::from_iter(openings);
        let steps = stream::select_all(self.replies.into_iter().enumerate().map(steps));
        let rest = stream::unfold(Some((chunks, steps)), move |state| async move {
            let (mut chunks, mut steps) = state?;
            let events = match tokio::time::timeout(ping, steps.next()).await {
                Err(_) => vec![sse::Event::default().comment("")],
                Ok(Some((index, Ok(step)))) => Vec::from_iter(chunks.step::<E>(index, step)),
                // The status has been sent, so the failure is the last event.
                Ok(Some((_, Err(error)))) => return Some((vec![data(&error.body())], None)),
                Ok(None) => return Some((chunks.end(), None)),
            };
            Some((events, Some((chunks, steps))))
        });
        let events = stream::iter(openings).chain(rest.flat_map(stream::iter));
        Sse::new(events.map(Ok::<_, Infallible>)).into_response()
    }

    fn envelope(&self, prefix: &str, object: &str) -> Value {
        static ANSWERS: AtomicU64 = AtomicU64::new(0);
        let (created, number) = (now(), ANSWERS.fetch_add(1, Ordering::Relaxed));
        json!({
            "id": format!("{prefix}-{created:x}{number:08x}"),
            "object": object,
            "created": created,
            "model": self.server.name,
        })
    }
}

enum Step {
    Event(Event),
    End(Box<Output>),
}

fn steps(
    (index, reply): (usize, llama_hip::Response),
) -> impl Stream<Item = (usize, Result<Step, ApiError>)> + Unpin {
    Box::pin(stream::unfold(Some(reply), move |reply| async move {
        let mut reply = reply?;
        let last = match reply.next_event().await {
            Some(Ok(event)) => return Some(((index, Ok(Step::Event(event))), Some(reply))),
            Some(Err(error)) => Err(error.into()),
            None => finish(reply).await.map(|output| Step::End(output.into())),
        };
        Some(((index, last), None))
    }))
}

struct Chunks {
    server: Arc<Server>,
    envelope: Value,
    wants_usage: bool,
    /// For each choice, the characters of the tokens that have been described.
    offsets: Vec<usize>,
    finished: Vec<Usage>,
    _interest: Interest,
}

impl Chunks {
    fn step<E: Endpoint>(&mut self, index: usize, step: Step) -> Option<sse::Event> {
        let choice = match step {
            Step::Event(Event::Logprobs(entry)) => {
                let (model, mut choice) = (&self.server.model, E::blank());
                let length = spelling(model, entry.token).0.chars().count();
                choice["logprobs"] = json!(E::logprobs(model, &[entry], self.offsets[index]));
                self.offsets[index] += length;
                numbered(choice, index, None)
            }
            Step::Event(event) => numbered(E::chunk(event)?, index, None),
            Step::End(output) => {
                self.finished.push(output.usage);
                numbered(E::blank(), index, Some(&output))
            }
        };
        Some(self.wrap(vec![choice]))
    }

    fn end(&mut self) -> Vec<sse::Event> {
        self.envelope["usage"] = usage(&self.finished);
        let usage = self.wants_usage.then(|| self.wrap(Vec::new()));
        Vec::from_iter(usage.into_iter().chain([data(&"[DONE]")]))
    }

    fn wrap(&mut self, choices: Vec<Value>) -> sse::Event {
        self.envelope["choices"] = choices.into();
        data(&self.envelope)
    }
}

fn data(line: &impl ToString) -> sse::Event {
    sse::Event::default().data(line.to_string())
}

async fn finish(reply: llama_hip::Response) -> Result<Output, ApiError> {
    let output = reply.finish().await?;
    match output.finish_reason {
        FinishReason::Cancelled => Err(Error::Cancelled.into()),
        _ => Ok(output),
    }
}

fn numbered(mut choice: Value, index: usize, finished: Option<&Output>) -> Value {
    let reason = finished.map(|output| match output.finish_reason {
        FinishReason::Length => "length",
        _ if output.tool_calls.is_empty() => "stop",
        _ => "tool_calls",
    });
    choice["index"] = index.into();
    choice["finish_reason"] = reason.into();
    choice
}

fn usage(choices: &[Usage]) -> Value {
    let sum = |count: fn(&Usage) -> usize| choices.iter().map(count).sum::<usize>();
    json!({
        "prompt_tokens": sum(|usage| usage.prompt_tokens),
        "completion_tokens": sum(|usage| usage.generated_tokens),
        "total_tokens": sum(|usage| usage.prompt_tokens + usage.generated_tokens),
        "prompt_tokens_details": {"cached_tokens": sum(|usage| usage.cached_tokens)},
        "drafted_tokens": sum(|usage| usage.drafted_tokens),
        "accepted_tokens": sum(|usage| usage.accepted_tokens),
        "completion_tokens_details": {
            "accepted_prediction_tokens": sum(|usage| usage.accepted_tokens),
            "rejected_prediction_tokens": sum(|usage| usage.drafted_tokens - usage.accepted_tokens),
        },
    })
}
