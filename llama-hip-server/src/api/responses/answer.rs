//! A response, and its stream of events.

use llama_hip::worker::Generation;
use llama_hip::{Event, FinishReason, Output};
use serde::Serialize;
use serde_json::{Value, json};

use super::custom::InputReader;
use super::output::{self, Status};
use super::request::{self, Context};
use super::store::{self, Id, StoredResponse};
use super::toolbox::Style;
use crate::api::blocks::{Blocks, Change, Kind};
use crate::api::endpoint::{Answer, Chunk, Endpoint};
use crate::api::fields::Fields;
use crate::error::{ApiError, Dialect};

/// A response repeats these of its request.
const REPEATED: &[&str] = &[
    "instructions",
    "max_output_tokens",
    "metadata",
    "parallel_tool_calls",
    "previous_response_id",
    "reasoning",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_p",
    "truncation",
];

pub struct Responses {
    id: Id,
    context: Context,
    repeated: Value,
    blocks: Blocks,
    /// For the open block, if it calls a custom tool.
    input: InputReader,
    events: u64,
    /// The response that opened a stream, until the stream ends well.
    unfinished: Option<Value>,
}

impl Endpoint for Responses {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        let (generation, context) = request::generation(fields)?;
        let mut repeated = json!({"parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "store": context.input.is_some()});
        for &name in REPEATED {
            repeated[name] = fields.get(name).unwrap_or(&repeated[name]).clone();
        }
        if !context.omitted_tools.is_empty() {
            repeated["omitted_tools"] = json!(context.omitted_tools);
        }
        let responses = Self {
            id: Id::new()?,
            context,
            repeated,
            blocks: Blocks::default(),
            input: InputReader::default(),
            events: 0,
            unfinished: None,
        };
        Ok((generation, responses))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        (outputs.first()).map(|output| self.finish(answer, &output.into(), output))
    }

    fn open(&mut self, answer: &Answer, out: &mut Chunk) {
        let response = self.response(answer, Status::InProgress.name());
        for name in ["created", "in_progress"] {
            self.send(name, json!({"response": response}), out);
        }
        self.unfinished = self.context.input.is_some().then_some(response);
    }

    fn event(&mut self, _: &Answer, _: usize, event: Event, out: &mut Chunk) {
        if !self.context.is_compaction {
            for change in self.blocks.take(event) {
                self.announce(change, false, out);
            }
        }
    }

    fn end(&mut self, answer: &Answer, _: usize, output: Output, out: &mut Chunk) {
        let status = self.status(&output);
        if let Some(change) = self.blocks.close() {
            self.announce(change, status == Status::Incomplete, out);
        }
        let response = self.finish(answer, &self.blocks, &output);
        self.unfinished = None;
        if self.context.is_compaction {
            for name in ["output_item.added", "output_item.done"] {
                let event = json!({"output_index": 0, "item": response["output"][0]});
                self.send(name, event, out);
            }
        }
        self.send(status.name(), json!({"response": response}), out);
    }

    fn fail(&mut self, answer: &Answer, error: &ApiError, out: &mut Chunk) {
        let mut response = self.response(answer, "failed");
        response["error"] =
            json!({"code": "server_error", "message": error.diagnostic.to_string()});
        // OpenAI's clients raise an event's `error`, and agents read the response's.
        let error = error.body(Dialect::OpenAi)["error"].take();
        self.send("failed", json!({"response": response, "error": error}), out);
        self.unfinished = self.context.input.is_some().then_some(response);
    }
}

/// A client that stops a stream keeps the items so far, and may refer to them in its next request.
impl Drop for Responses {
    fn drop(&mut self) {
        if let Some(mut response) = self.unfinished.take() {
            if response["error"].is_null() {
                response["status"] = "cancelled".into();
            }
            response["output"] = self.items(&self.blocks, true);
            self.store(&response);
        }
    }
}

impl Responses {
    fn send(&mut self, name: &str, mut event: Value, out: &mut Chunk) {
        event["type"] = format!("response.{name}").into();
        event["sequence_number"] = self.events.into();
        self.events += 1;
        out.typed(&event);
    }

    fn announce(&mut self, change: Change, is_cut: bool, out: &mut Chunk) {
        let (Change::Opened(index) | Change::Grew(index, _) | Change::Closed(index)) = change;
        let events = self.describe(change, index, is_cut);
        let kind = &self.blocks.all[index].kind;
        let id = output::item_id(self.id, index, kind, &self.context);
        let has_part = !matches!(kind, Kind::Call { .. });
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
            self.send(name, event, out);
        }
    }

    /// The events for a change of the block at `index`, by name.
    fn describe(
        &mut self,
        change: Change,
        index: usize,
        is_cut: bool,
    ) -> Vec<(&'static str, Value)> {
        let block = &self.blocks.all[index];
        let item =
            |status| json!({"item": output::item(self.id, index, block, status, &self.context)});
        let part = |text| json!({"part": output::part(&block.kind, text)});
        let added = || ("output_item.added", item(Status::InProgress));
        let done = || ("output_item.done", item(Status::of(block, is_cut)));
        let (delta, end) = match block.kind {
            Kind::Reasoning => ("reasoning_text.delta", "reasoning_text.done"),
            _ => ("output_text.delta", "output_text.done"),
        };
        match (output::style(&block.kind, &self.context), change) {
            (None, Change::Opened(_)) => vec![added(), ("content_part.added", part(""))],
            (None, Change::Grew(_, text)) => vec![(delta, json!({"delta": text}))],
            (None, Change::Closed(_)) => vec![
                (end, json!({"text": block.text})),
                ("content_part.done", part(&block.text)),
                done(),
            ],
            (Some(Style::Function | Style::Custom), Change::Opened(_)) => {
                self.input = InputReader::default();
                vec![added()]
            }
            (Some(Style::Function), Change::Grew(_, text)) => {
                vec![("function_call_arguments.delta", json!({"delta": text}))]
            }
            (Some(Style::Function), Change::Closed(_)) => {
                let done = done();
                let end = json!({"name": done.1["item"]["name"], "arguments": block.text});
                vec![("function_call_arguments.done", end), done]
            }
            (Some(Style::Custom), Change::Grew(..)) => {
                let text = Some(self.input.read(&block.text)).filter(|text| !text.is_empty());
                Vec::from_iter(
                    text.map(|text| ("custom_tool_call_input.delta", json!({"delta": text}))),
                )
            }
            (Some(Style::Custom), Change::Closed(_)) => match Status::of(block, is_cut) {
                Status::Completed => {
                    let done = done();
                    let end = json!({"input": done.1["item"]["input"]});
                    vec![("custom_tool_call_input.done", end), done]
                }
                // Codex runs an item once it is done, whatever its status, and half a script can run.
                _ => Vec::new(),
            },
            // The other calls have no form until their arguments are whole.
            (Some(_), Change::Closed(_)) => {
                let (done, mut added) = (done(), done().1);
                added["item"]["status"] = Status::InProgress.name().into();
                vec![("output_item.added", added), done]
            }
            (Some(_), _) => Vec::new(),
        }
    }

    /// A summary that was cut short still lets the conversation go on.
    fn status(&self, output: &Output) -> Status {
        match output.finish_reason {
            FinishReason::Length if !self.context.is_compaction => Status::Incomplete,
            _ => Status::Completed,
        }
    }

    fn response(&self, answer: &Answer, status: &str) -> Value {
        let mut response = self.repeated.clone();
        for (name, value) in [
            ("id", json!(self.id.to_string())),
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

    fn items(&self, blocks: &Blocks, is_cut: bool) -> Value {
        let item = |(index, block)| {
            let status = Status::of(block, is_cut && index + 1 == blocks.all.len());
            output::item(self.id, index, block, status, &self.context)
        };
        blocks.all.iter().enumerate().map(item).collect()
    }

    /// Stores the response before the client can learn that it has ended.
    fn finish(&self, answer: &Answer, blocks: &Blocks, output: &Output) -> Value {
        let (status, usage) = (self.status(output), output.usage);
        let mut response = self.response(answer, status.name());
        response["output"] = if self.context.is_compaction {
            // Some models reason whatever they are told, and may get no further.
            let summary = if output.text.trim().is_empty() {
                &output.reasoning
            } else {
                &output.text
            };
            json!([output::compaction(self.id, summary)])
        } else {
            self.items(blocks, status == Status::Incomplete)
        };
        response["usage"] = json!({
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage.generated_tokens,
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        });
        for (name, count) in [
            ("omitted_messages", usage.omitted_messages),
            ("omitted_bytes", usage.omitted_bytes),
        ] {
            if count > 0 {
                response[name] = count.into();
            }
        }
        self.store(&response);
        response
    }

    fn store(&self, response: &Value) {
        if let Some(input) = &self.context.input {
            let stored = StoredResponse {
                previous: self.context.previous,
                input: input.clone(),
                output: store::to_items(response["output"].as_array().into_iter().flatten()),
                response: response.to_string().into(),
            };
            store::keep(self.id, stored);
        }
    }
}
