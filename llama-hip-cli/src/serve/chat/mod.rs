//! `/v1/chat/completions`

mod reasoning;
mod request;
mod turn;

use llama_hip::{Event, GenerateOptions, Model, Output, Response, Token, TokenLogprobs};
use serde::Serialize;
use serde_json::{Value, json};

use self::request::Request;
use super::endpoint::{Endpoint, Lazy, spelling};
use super::error::ApiError;
use super::fields::Fields;
use super::state::Server;

pub struct ChatCompletion(Request);

#[derive(Serialize)]
struct Logprobs<Content> {
    content: Content,
}

#[derive(Serialize)]
struct Described<'a> {
    token: String,
    logprob: f64,
    bytes: &'a [u8],
    #[serde(skip_serializing_if = "Option::is_none")]
    top_logprobs: Option<Vec<Self>>,
}

impl Endpoint for ChatCompletion {
    const ID_PREFIX: &str = "chatcmpl";
    const OBJECT: &str = "chat.completion";
    const CHUNK_OBJECT: &str = "chat.completion.chunk";

    fn read(fields: &Fields) -> Result<Self, ApiError> {
        Request::read(fields).map(Self)
    }

    fn start(self, server: &Server, options: GenerateOptions) -> Result<Vec<Response>, ApiError> {
        let (messages, options) = self.0.interpret(server.template.clone(), options)?;
        Ok(vec![server.generator.engine()?.chat(&messages, &options)?])
    }

    fn whole(output: &Output) -> Value {
        let has_content = !output.text.is_empty() || output.tool_calls.is_empty();
        let mut message =
            json!({"role": "assistant", "content": has_content.then_some(&output.text)});
        if !output.reasoning.is_empty() {
            message["reasoning_content"] = output.reasoning.as_str().into();
        }
        if !output.tool_calls.is_empty() {
            message["tool_calls"] = (output.tool_calls.iter())
                .map(|call| tool_call(&call.id, &call.name, &call.arguments))
                .collect();
        }
        json!({"message": message})
    }

    fn logprobs(model: &Model, logprobs: &[TokenLogprobs], _: usize) -> impl Serialize {
        let describe = move |(token, logprob): (Token, f32)| {
            let (token, bytes) = spelling(model, token);
            Described {
                token,
                logprob: logprob.into(),
                bytes,
                top_logprobs: None,
            }
        };
        let content = Lazy(logprobs.iter().map(move |entry| Described {
            top_logprobs: Some(entry.top.iter().copied().map(describe).collect()),
            ..describe((entry.token, entry.logprob))
        }));
        Logprobs { content }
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
