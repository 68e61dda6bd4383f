//! `/v1/chat/completions`

use llama_hip::worker::Input;
use llama_hip::{Event, Output, TokenLogprobs};
use serde::Serialize;
use serde_json::{Value, json};

use super::choices::Style;
use super::request;
use crate::api::fields::Fields;
use crate::api::logprobs::Spellings;
use crate::error::ApiError;

pub struct ChatCompletion;

#[derive(Serialize)]
struct Logprobs<Content> {
    content: Content,
}

impl Style for ChatCompletion {
    const ID_PREFIX: &str = "chatcmpl";
    const OBJECT: &str = "chat.completion";
    const CHUNK_OBJECT: &str = "chat.completion.chunk";

    fn read(fields: &Fields) -> Result<(Input, Option<usize>), ApiError> {
        let (chat, logprobs) = request::read(fields)?;
        if !chat.continues_final_message() {
            fields.refuse("add_generation_prompt", true)?;
        }
        Ok((Input::Chat(chat), logprobs))
    }

    fn whole(output: &Output) -> Value {
        // One that was cut off has the arguments that its stream would have given.
        let calls = Vec::from_iter(output.tool_calls.iter().chain(&output.incomplete_calls));
        let has_content = !output.text.is_empty() || calls.is_empty();
        let mut message =
            json!({"role": "assistant", "content": has_content.then_some(&output.text)});
        if !output.reasoning.is_empty() {
            message["reasoning_content"] = output.reasoning.as_str().into();
        }
        if !calls.is_empty() {
            message["tool_calls"] = (calls.iter())
                .map(|call| tool_call(&call.id, &call.name, &call.arguments))
                .collect();
        }
        json!({"message": message})
    }

    fn logprobs(
        spellings: &Spellings,
        logprobs: &[TokenLogprobs],
        _: usize,
        _: bool,
    ) -> impl Serialize {
        Logprobs {
            content: spellings.describe(logprobs),
        }
    }

    fn opening() -> Option<Value> {
        Some(json!({"delta": {"role": "assistant", "content": ""}}))
    }

    fn chunk(event: Event) -> Option<Value> {
        Some(match event {
            Event::Text(text) => json!({"delta": {"content": text}}),
            Event::Reasoning(text) => json!({"delta": {"reasoning_content": text}}),
            Event::ToolCall {
                index, id, name, ..
            } => {
                let mut call = tool_call(&id, &name, "");
                call["index"] = index.into();
                json!({"delta": {"tool_calls": [call]}})
            }
            Event::ToolArguments { index, text, .. } => {
                json!({"delta": {"tool_calls": [{"index": index, "function": {"arguments": text}}]}})
            }
            _ => return None,
        })
    }

    fn blank() -> Value {
        json!({"delta": {}})
    }
}

fn tool_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}
