//! A response, and its stream of events.

use llama_hip::{Event, FinishReason, Output};
use serde::Serialize;
use serde_json::{Value, json};

use super::request;
use crate::serve::api::blocks::{Block, Blocks, Change, Kind};
use crate::serve::api::endpoint::{Answer, Chunk, Endpoint};
use crate::serve::api::fields::Fields;
use crate::serve::error::{ApiError, Dialect};
use crate::serve::task::Generation;

/// A response repeats these of its request.
const REPEATED: &[&str] = &[
    "instructions",
    "max_output_tokens",
    "metadata",
    "parallel_tool_calls",
    "reasoning",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_p",
    "truncation",
];

pub struct Responses {
    repeated: Value,
    blocks: Blocks,
    events: u64,
}

impl Endpoint for Responses {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        let mut repeated = json!({"parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "store": false});
        for &name in REPEATED {
            repeated[name] = fields.get(name).unwrap_or(&repeated[name]).clone();
        }
        Ok((
            request::generation(fields)?,
            Self {
                repeated,
                blocks: Blocks::default(),
                events: 0,
            },
        ))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        outputs
            .first()
            .map(|output| self.finished(answer, &output.into(), output))
    }

    fn open(&mut self, answer: &Answer, out: &mut Chunk) {
        for name in ["created", "in_progress"] {
            self.send(
                name,
                json!({"response": self.response(answer, "in_progress")}),
                out,
            );
        }
    }

    fn event(&mut self, answer: &Answer, _: usize, event: Event, out: &mut Chunk) {
        for change in self.blocks.take(event) {
            self.announce(answer, change, "completed", out);
        }
    }

    fn end(&mut self, answer: &Answer, _: usize, output: Output, out: &mut Chunk) {
        if let Some(change) = self.blocks.close() {
            self.announce(answer, change, status(&output), out);
        }
        self.send(
            status(&output),
            json!({"response": self.finished(answer, &self.blocks, &output)}),
            out,
        );
    }

    fn fail(&mut self, answer: &Answer, error: &ApiError, out: &mut Chunk) {
        let mut response = self.response(answer, "failed");
        response["error"] = json!({"code": "server_error", "message": error.problem.to_string()});
        // OpenAI's clients raise an event's `error`, and agents read the response's.
        let error = error.body(Dialect::OpenAi)["error"].take();
        self.send("failed", json!({"response": response, "error": error}), out);
    }
}

impl Responses {
    fn send(&mut self, name: &str, mut event: Value, out: &mut Chunk) {
        event["type"] = format!("response.{name}").into();
        event["sequence_number"] = self.events.into();
        self.events += 1;
        out.typed(&event);
    }

    fn announce(&mut self, answer: &Answer, change: Change, status: &str, out: &mut Chunk) {
        let (Change::Opened(index) | Change::Grew(index, _) | Change::Closed(index)) = change;
        let (block, mut events) = (&self.blocks.all[index], Vec::new());
        let (stream, has_part) = match block.kind {
            Kind::Reasoning => ("reasoning_text", true),
            Kind::Text => ("output_text", true),
            Kind::Call { .. } => ("function_call_arguments", false),
        };
        match change {
            Change::Opened(_) => {
                events.push((
                    "output_item.added".into(),
                    json!({"item": item(answer, index, &block.kind, None, "in_progress")}),
                ));
                events.extend(has_part.then(|| {
                    (
                        "content_part.added".into(),
                        json!({"part": part(&block.kind, "")}),
                    )
                }));
            }
            Change::Grew(_, text) => {
                events.push((format!("{stream}.delta"), json!({"delta": text})))
            }
            Change::Closed(_) => {
                events.push((
                    format!("{stream}.done"),
                    match &block.kind {
                        Kind::Call { name, .. } => json!({"name": name, "arguments": block.text}),
                        _ => json!({"text": block.text}),
                    },
                ));
                events.extend(has_part.then(|| {
                    (
                        "content_part.done".into(),
                        json!({"part": part(&block.kind, &block.text)}),
                    )
                }));
                events.push((
                    "output_item.done".into(),
                    json!({"item": item(answer, index, &block.kind, Some(&block.text), status)}),
                ));
            }
        }
        let id = item_id(answer, index, &block.kind);
        for (name, mut event) in events {
            event["output_index"] = index.into();
            if !name.starts_with("output_item") {
                event["item_id"] = id.as_str().into();
                if has_part {
                    event["content_index"] = 0.into();
                }
            }
            if name.starts_with("output_text") {
                event["logprobs"] = json!([]);
            }
            self.send(&name, event, out);
        }
    }

    fn response(&self, answer: &Answer, status: &str) -> Value {
        let mut response = self.repeated.clone();
        for (name, value) in [
            ("id", json!(format!("resp_{}", answer.id))),
            ("object", json!("response")),
            ("created_at", json!(answer.created)),
            ("model", json!(answer.model)),
            ("status", json!(status)),
            ("output", json!([])),
            ("error", Value::Null),
            (
                "incomplete_details",
                json!((status == "incomplete").then(|| json!({"reason": "max_output_tokens"}))),
            ),
        ] {
            response[name] = value;
        }
        response
    }

    fn finished(&self, answer: &Answer, blocks: &Blocks, output: &Output) -> Value {
        let (mut response, usage) = (self.response(answer, status(output)), output.usage);
        let describe = |(index, Block { kind, text }): (usize, &Block)| {
            let status = if index + 1 == blocks.all.len() {
                status(output)
            } else {
                "completed"
            };
            item(answer, index, kind, Some(text), status)
        };
        response["output"] = blocks.all.iter().enumerate().map(describe).collect();
        response["usage"] = json!({
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage.generated_tokens,
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        });
        response
    }
}

fn status(output: &Output) -> &'static str {
    match output.finish_reason {
        FinishReason::Length => "incomplete",
        _ => "completed",
    }
}

fn item_id(answer: &Answer, index: usize, kind: &Kind) -> String {
    let prefix = match kind {
        Kind::Reasoning => "rs",
        Kind::Text => "msg",
        Kind::Call { .. } => "fc",
    };
    format!("{prefix}_{}{index:04x}", answer.id)
}

/// It has no `text` when it opens.
fn item(answer: &Answer, index: usize, kind: &Kind, text: Option<&str>, status: &str) -> Value {
    let content = Vec::from_iter(text.map(|text| part(kind, text)));
    let mut item = match kind {
        Kind::Reasoning => json!({"type": "reasoning", "summary": [], "content": content}),
        Kind::Text => json!({"type": "message", "role": "assistant", "content": content}),
        Kind::Call { id, name } => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": text.unwrap_or_default()})
        }
    };
    item["id"] = item_id(answer, index, kind).into();
    item["status"] = status.into();
    item
}

fn part(kind: &Kind, text: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "reasoning_text", "text": text}),
        _ => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
    }
}
