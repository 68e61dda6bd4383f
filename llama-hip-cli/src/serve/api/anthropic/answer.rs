//! A message, and its stream of events.

use llama_hip::{Event, FinishReason, Output, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use super::request;
use crate::serve::api::blocks::{Block, Blocks, Change, Kind};
use crate::serve::api::endpoint::{Answer, Chunk, Endpoint};
use crate::serve::api::fields::Fields;
use crate::serve::api::tools::arguments_object;
use crate::serve::error::{ApiError, Dialect};
use crate::serve::task::Generation;

/// Clients send a thought back only if it is signed. Nothing checks it.
const SIGNATURE: &str = "llama-hip";

pub struct Messages(Blocks);

impl Endpoint for Messages {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        Ok((request::generation(fields)?, Self(Blocks::default())))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        message(answer, outputs.first())
    }

    fn open(&mut self, answer: &Answer, out: &mut Chunk) {
        out.typed(&json!({"type": "message_start", "message": message(answer, None)}));
    }

    fn event(&mut self, _: &Answer, _: usize, event: Event, out: &mut Chunk) {
        for change in self.0.take(event) {
            self.announce(change, out);
        }
    }

    fn end(&mut self, _: &Answer, _: usize, output: Output, out: &mut Chunk) {
        self.0
            .close()
            .into_iter()
            .for_each(|change| self.announce(change, out));
        let delta = json!({"stop_reason": stop_reason(&output), "stop_sequence": output.stop});
        out.typed(&json!({"type": "message_delta", "delta": delta, "usage": usage(&output.usage)}));
        out.typed(&json!({"type": "message_stop"}));
    }

    fn fail(&mut self, _: &Answer, error: &ApiError, out: &mut Chunk) {
        out.typed(&error.body(Dialect::Anthropic));
    }
}

impl Messages {
    fn announce(&self, change: Change, out: &mut Chunk) {
        let delta = |index: usize, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        match change {
            Change::Opened(index) => {
                let block = content(
                    &Block {
                        kind: self.0.all[index].kind.clone(),
                        text: String::new(),
                    },
                    "",
                );
                out.typed(
                    &json!({"type": "content_block_start", "index": index, "content_block": block}),
                );
            }
            Change::Grew(index, text) => out.typed(&delta(
                index,
                match self.0.all[index].kind {
                    Kind::Reasoning => json!({"type": "thinking_delta", "thinking": text}),
                    Kind::Text => json!({"type": "text_delta", "text": text}),
                    Kind::Call { .. } => json!({"type": "input_json_delta", "partial_json": text}),
                },
            )),
            Change::Closed(index) => {
                if self.0.all[index].kind == Kind::Reasoning {
                    out.typed(&delta(
                        index,
                        json!({"type": "signature_delta", "signature": SIGNATURE}),
                    ));
                }
                out.typed(&json!({"type": "content_block_stop", "index": index}));
            }
        }
    }
}

fn message(answer: &Answer, output: Option<&Output>) -> Value {
    let blocks = output.map(Blocks::from).unwrap_or_default();
    json!({
        "id": format!("msg_{}", answer.id),
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": Vec::from_iter(blocks.all.iter().map(|block| content(block, SIGNATURE))),
        "stop_reason": output.map(stop_reason),
        "stop_sequence": output.and_then(|output| output.stop.as_ref()),
        "usage": usage(&output.map(|output| output.usage).unwrap_or_default()),
    })
}

fn content(Block { kind, text }: &Block, signature: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "thinking", "thinking": text, "signature": signature}),
        Kind::Text => json!({"type": "text", "text": text}),
        Kind::Call { id, name } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": arguments_object(text).unwrap_or_default()})
        }
    }
}

fn stop_reason(output: &Output) -> &'static str {
    match output.finish_reason {
        FinishReason::Length => "max_tokens",
        _ if output.stop.is_some() => "stop_sequence",
        _ if output.tool_calls.is_empty() => "end_turn",
        _ => "tool_use",
    }
}

/// Here `input_tokens` leaves out those that were cached.
fn usage(usage: &Usage) -> Value {
    json!({
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.generated_tokens,
    })
}
