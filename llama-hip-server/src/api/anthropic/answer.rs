//! A message, and its stream of events.

use llama_hip::worker::Generation;
use llama_hip::{Event, FinishReason, Output, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use super::request;
use crate::api::blocks::{Block, Blocks, Change, Kind};
use crate::api::endpoint::{Answer, Chunk, Endpoint};
use crate::api::fields::Fields;
use crate::api::tools::arguments_object;
use crate::error::{ApiError, Dialect};

/// Clients send a thought back only if it is signed. Nothing checks it.
const SIGNATURE: &str = "llama-hip";

pub struct Messages {
    blocks: Blocks,
    max_tokens: Option<u64>,
    omitted_tools: Vec<String>,
}

impl Endpoint for Messages {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        let (generation, omitted_tools) = request::generation(fields)?;
        let messages = Self {
            blocks: Blocks::default(),
            max_tokens: fields.get("max_tokens").and_then(Value::as_u64),
            omitted_tools,
        };
        Ok((generation, messages))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        self.message(answer, outputs.first())
    }

    fn open(&mut self, answer: &Answer, out: &mut Chunk) {
        let mut message = self.message(answer, None);
        // How many of them are cached is known only at the end, which corrects this.
        message["usage"]["input_tokens"] = answer.prompt_tokens.into();
        out.typed(&json!({"type": "message_start", "message": message}));
    }

    fn event(&mut self, _: &Answer, _: usize, event: Event, out: &mut Chunk) {
        for change in self.blocks.take(event) {
            self.announce(change, out);
        }
    }

    fn end(&mut self, _: &Answer, _: usize, output: Output, out: &mut Chunk) {
        self.blocks
            .close()
            .into_iter()
            .for_each(|change| self.announce(change, out));
        let delta = json!({"stop_reason": self.stop_reason(&output), "stop_sequence": output.stop});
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
                        kind: self.blocks.all[index].kind.clone(),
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
                match self.blocks.all[index].kind {
                    Kind::Reasoning => json!({"type": "thinking_delta", "thinking": text}),
                    Kind::Text => json!({"type": "text_delta", "text": text}),
                    Kind::Call { .. } => json!({"type": "input_json_delta", "partial_json": text}),
                },
            )),
            Change::Closed(index) => {
                if self.blocks.all[index].kind == Kind::Reasoning {
                    out.typed(&delta(
                        index,
                        json!({"type": "signature_delta", "signature": SIGNATURE}),
                    ));
                }
                out.typed(&json!({"type": "content_block_stop", "index": index}));
            }
        }
    }

    fn message(&self, answer: &Answer, output: Option<&Output>) -> Value {
        let blocks = output.map(Blocks::from).unwrap_or_default();
        let mut message = json!({
            "id": format!("msg_{}", answer.id),
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": Vec::from_iter(blocks.all.iter().map(|block| content(block, SIGNATURE))),
            "stop_reason": output.map(|output| self.stop_reason(output)),
            "stop_sequence": output.and_then(|output| output.stop.as_ref()),
            "usage": usage(&output.map(|output| output.usage).unwrap_or_default()),
        });
        if !self.omitted_tools.is_empty() {
            message["omitted_tools"] = json!(self.omitted_tools);
        }
        message
    }

    fn stop_reason(&self, output: &Output) -> &'static str {
        let had_more = Some(output.usage.generated_tokens as u64) < self.max_tokens;
        match output.finish_reason {
            FinishReason::Length if had_more => "model_context_window_exceeded",
            FinishReason::Length => "max_tokens",
            _ if output.stop.is_some() => "stop_sequence",
            _ if output.tool_calls.is_empty() => "end_turn",
            _ => "tool_use",
        }
    }
}

fn content(Block { kind, text }: &Block, signature: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "thinking", "thinking": text, "signature": signature}),
        Kind::Text => json!({"type": "text", "text": text}),
        Kind::Call { id, name } => {
            let input = match arguments_object(text) {
                Some(arguments) => arguments.into(),
                None if text.is_empty() => json!({}),
                // A limit has cut it off. The library shows such a call to the model in this form too.
                None => json!({"arguments": text}),
            };
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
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
