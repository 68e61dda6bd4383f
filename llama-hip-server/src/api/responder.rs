//! Sends a generation's answer, whole or as a stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use llama_hip::Event;
use llama_hip::worker::{Report, Request, blocking};
use serde::Deserialize;
use tokio::time::timeout;

use super::endpoint::{Answer, Chunk, Endpoint, Framing};
use super::fields::Fields;
use super::request::{ApiRequest, Target};
use crate::error::ApiError;
use crate::execution::Execution;

/// Well under the minute after which proxies give up on a silent stream.
const PING_SECONDS: i32 = 10;
/// About what a token's log-probability takes in a whole answer, and a spelling in its table.
const ENTRY_BYTES: usize = 96;
/// A whole answer's text is there as it came, as a value and as JSON.
const TEXT_COPIES: usize = 3;

#[derive(Deserialize)]
struct StreamParams {
    stream: Option<bool>,
    sse_ping_interval: Option<i32>,
}

pub struct Responder<E> {
    endpoint: E,
    answer: Answer,
    execution: Execution,
    unfinished: usize,
    streaming: StreamParams,
}

/// Dropping the future or the response, as a closed connection does, cancels the request.
pub async fn generate<E: Endpoint>(request: ApiRequest) -> Result<Response, ApiError> {
    request.read(Responder::<E>::new).await?.send().await
}

impl<E: Endpoint> Responder<E> {
    pub fn new(mut fields: Fields, target: Target) -> Result<Self, ApiError> {
        let (generation, endpoint) = E::read(&mut fields)?;
        Ok(Self {
            endpoint,
            answer: Answer::new(&target.model.name),
            unfinished: generation.choices(),
            streaming: fields.read()?,
            execution: target.execute(&Request::Generate(generation.into())),
        })
    }

    pub async fn send(mut self) -> Result<Response, ApiError> {
        // Until the worker has accepted it, a refusal can still have its own status.
        if let Report::Queued(prompt_tokens) = self.execution.next().await? {
            self.answer.prompt_tokens = prompt_tokens;
        }
        let info = self.execution.model.status().info;
        self.answer.context_size = info.map_or(0, |info| info.placement.context_size);
        match self
            .streaming
            .stream
            .unwrap_or(E::FRAMING == Framing::Lines)
        {
            true => Ok(self.stream()),
            false => self.whole().await,
        }
    }

    async fn whole(mut self) -> Result<Response, ApiError> {
        let (mut logprobs, mut outputs) = (
            vec![Vec::new(); self.unfinished],
            vec![None; self.unfinished],
        );
        while self.unfinished > 0 {
            match self.next_report().await? {
                Report::Event(choice, Event::Logprobs(entry)) => {
                    self.execution.keep((1 + entry.top.len()) * ENTRY_BYTES)?;
                    logprobs[choice].push(entry);
                }
                Report::Ended(choice, mut output) => {
                    let arguments = output.tool_calls.iter().map(|call| &call.arguments);
                    let texts = arguments.chain([&output.text, &output.reasoning]);
                    let text: usize = texts.map(String::len).sum();
                    self.execution
                        .keep(text * TEXT_COPIES + size_of_val(&output.tokens[..]))?;
                    output.logprobs = std::mem::take(&mut logprobs[choice]);
                    outputs[choice] = Some(*output);
                }
                _ => {}
            }
        }
        let outputs = Vec::from_iter(outputs.into_iter().flatten());
        // With log-probabilities, it can be tens of megabytes.
        blocking(move || {
            let _counted = self.execution;
            Ok(Json(self.endpoint.whole(&self.answer, &outputs)).into_response())
        })
        .await
    }

    fn stream(mut self) -> Response {
        let (content_type, seconds) = match E::FRAMING {
            Framing::Events => (
                "text/event-stream",
                self.streaming.sse_ping_interval.unwrap_or(PING_SECONDS),
            ),
            Framing::Lines => ("application/x-ndjson", 0),
        };
        let ping = match seconds {
            ..=0 => Duration::MAX,
            seconds => Duration::from_secs(seconds.unsigned_abs().into()),
        };
        let mut opening = Chunk::default();
        self.endpoint.open(&self.answer, &mut opening);
        let rest = stream::unfold(self, |mut this| async move {
            Some((this.next_chunk().await?, this))
        });
        // The wait is outside the stream, so that a ping does not interrupt a restart.
        let pinged = stream::unfold(Box::pin(rest), move |mut rest| async move {
            let chunk = timeout(ping, rest.next())
                .await
                .unwrap_or_else(|_| Some(Chunk(b":\n\n".into())));
            Some((chunk?, rest))
        });
        let chunks = stream::iter([opening])
            .chain(pinged)
            .map(|chunk| Ok::<_, Infallible>(chunk.0));
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }

    async fn next_report(&mut self) -> Result<Report, ApiError> {
        let report = self.execution.next().await?;
        match &report {
            Report::Spelling(token, bytes) => {
                self.execution.keep(ENTRY_BYTES + bytes.len())?;
                self.answer.spellings.learn(*token, bytes.clone());
            }
            Report::Event(_, Event::Reasoning(_)) => self.answer.reasoning_tokens += 1,
            Report::Ended(..) => self.unfinished -= 1,
            _ => {}
        }
        Ok(report)
    }

    async fn next_chunk(&mut self) -> Option<Chunk> {
        let mut out = Chunk::default();
        while out.0.is_empty() && self.unfinished > 0 {
            match self.next_report().await {
                Ok(Report::Event(choice, event)) => {
                    self.endpoint.event(&self.answer, choice, event, &mut out)
                }
                Ok(Report::Ended(choice, output)) => {
                    self.endpoint.end(&self.answer, choice, *output, &mut out)
                }
                Ok(_) => {}
                Err(error) => {
                    self.unfinished = 0;
                    self.endpoint.fail(&self.answer, &error, &mut out);
                }
            }
        }
        (!out.0.is_empty()).then_some(out)
    }
}
