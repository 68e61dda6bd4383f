//! `/api/chat` and `/api/generate`

use std::time::SystemTime;

use axum::Json;
use axum::response::{IntoResponse, Response};
use llama_hip::worker::Generation;
use llama_hip::{Event, FinishReason, Output, TokenLogprobs, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use super::keep_alive::KeepAlive;
use super::request;
use crate::api::endpoint::{Answer, Chunk, Endpoint, Framing};
use crate::api::fields::{Fields, is_empty};
use crate::api::logprobs::Held;
use crate::api::request::{ApiRequest, Target};
use crate::api::responder::Responder;
use crate::api::tools::arguments_object;
use crate::error::{ApiError, Dialect};

struct Lines<const IS_CHAT: bool> {
    held: Held,
}

enum Action<E> {
    Generate(Box<Responder<E>>),
    Load(Target),
    Unload(Target),
}

#[derive(Serialize)]
struct Line<L> {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<L>,
}

pub async fn chat(request: ApiRequest) -> Result<Response, ApiError> {
    Lines::<true>::answer(request, &["messages"]).await
}

pub async fn generate(request: ApiRequest) -> Result<Response, ApiError> {
    Lines::<false>::answer(request, &["prompt", "suffix", "images"]).await
}

impl<const IS_CHAT: bool> Lines<IS_CHAT> {
    /// A request with none of `inputs` loads the model, or with a `keep_alive` of 0 unloads it.
    async fn answer(request: ApiRequest, inputs: &'static [&str]) -> Result<Response, ApiError> {
        let reading = request.read(|fields, target| {
            let keep_alive = KeepAlive::read(&fields, &target.model)?;
            let has_input = |name: &&str| fields.get(name).is_some_and(|input| !is_empty(input));
            let action = if inputs.iter().any(has_input) {
                Action::Generate(Responder::<Self>::new(fields, target)?.into())
            } else if keep_alive.is_zero() {
                Action::Unload(target)
            } else {
                Action::Load(target)
            };
            Ok((action, keep_alive))
        });
        let (action, keep_alive) = reading.await?;
        let (model, reason) = match action {
            Action::Generate(responder) => {
                let response = responder.send().await;
                keep_alive.apply();
                return response;
            }
            Action::Load(Target { model, .. }) => {
                model.executor.load().await?;
                keep_alive.apply();
                (model, "load")
            }
            Action::Unload(Target { model, .. }) => {
                model.executor.unload().await;
                (model, "unload")
            }
        };
        let mut line = Self::fields(&Answer::new(&model.name), "", "", &[]);
        (line["done"], line["done_reason"]) = (true.into(), reason.into());
        Ok(Json(line).into_response())
    }

    fn fields(answer: &Answer, text: &str, thinking: &str, calls: &[ToolCall]) -> Value {
        let created = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        let mut line = json!({"model": answer.model, "created_at": created, "done": false});
        let said = if IS_CHAT {
            line["message"] = json!({"role": "assistant", "content": text});
            &mut line["message"]
        } else {
            line["response"] = text.into();
            &mut line
        };
        if !thinking.is_empty() {
            said["thinking"] = thinking.into();
        }
        let whole = |(index, call): (usize, &ToolCall)| {
            Some(
                json!({"id": call.id, "function": {"index": index, "name": call.name, "arguments": arguments_object(&call.arguments)?}}),
            )
        };
        if !calls.is_empty() {
            said["tool_calls"] = calls.iter().enumerate().filter_map(whole).collect();
        }
        line
    }

    fn described(answer: &Answer, fields: Value, logprobs: &[TokenLogprobs]) -> impl Serialize {
        Line {
            fields,
            logprobs: (!logprobs.is_empty()).then(|| answer.spellings.describe(logprobs)),
        }
    }
}

impl<const IS_CHAT: bool> Endpoint for Lines<IS_CHAT> {
    const FRAMING: Framing = Framing::Lines;

    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        Ok((
            if IS_CHAT {
                request::chat(fields)
            } else {
                request::prompt(fields)
            }?,
            Self {
                held: Held::default(),
            },
        ))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        outputs.first().map(|output| {
            let text = output.text.clone() + &cut_off_calls(output);
            let line = Self::fields(answer, &text, &output.reasoning, &output.tool_calls);
            Self::described(answer, done(line, answer, output), &output.logprobs)
        })
    }

    fn event(&mut self, answer: &Answer, _: usize, event: Event, out: &mut Chunk) {
        let line = match event {
            Event::Text(text) => Some(Self::fields(answer, &text, "", &[])),
            Event::Reasoning(text) => Some(Self::fields(answer, "", &text, &[])),
            Event::Logprobs(entry) => {
                (self.held.add(0, entry)).then(|| Self::fields(answer, "", "", &[]))
            }
            _ => None,
        };
        if let Some(line) = line {
            out.line(&Self::described(answer, line, &self.held.take(0)));
        }
    }

    /// Calls come whole, since their arguments are an object.
    fn end(&mut self, answer: &Answer, _: usize, output: Output, out: &mut Chunk) {
        let text = cut_off_calls(&output);
        if !output.tool_calls.is_empty() || !text.is_empty() {
            out.line(&Self::fields(answer, &text, "", &output.tool_calls));
        }
        let last = done(Self::fields(answer, "", "", &[]), answer, &output);
        out.line(&Self::described(answer, last, &self.held.take(0)));
    }

    fn fail(&mut self, _: &Answer, error: &ApiError, out: &mut Chunk) {
        out.line(&error.body(Dialect::Ollama));
    }
}

/// They come as text, since a call here needs an object, and a client would run whatever stood in for it.
fn cut_off_calls(output: &Output) -> String {
    let spelt = |call: &ToolCall| format!("\n{}({}", call.name, call.arguments);
    output.incomplete_calls.iter().map(spelt).collect()
}

/// Times are in nanoseconds. That of loading takes in any wait.
fn done(mut line: Value, answer: &Answer, output: &Output) -> Value {
    let (total, usage) = (answer.started.elapsed(), output.usage);
    line["done"] = true.into();
    line["done_reason"] = if output.finish_reason == FinishReason::Length {
        "length"
    } else {
        "stop"
    }
    .into();
    line["prompt_eval_count"] = usage.prompt_tokens.into();
    line["eval_count"] = usage.generated_tokens.into();
    for (name, count) in [
        ("omitted_messages", usage.omitted_messages),
        ("omitted_bytes", usage.omitted_bytes),
    ] {
        if count > 0 {
            line[name] = count.into();
        }
    }
    for (name, time) in [
        ("total_duration", total),
        (
            "load_duration",
            total.saturating_sub(usage.prompt_time + usage.generation_time),
        ),
        ("prompt_eval_duration", usage.prompt_time),
        ("eval_duration", usage.generation_time),
    ] {
        line[name] = (time.as_nanos() as u64).into();
    }
    line
}
