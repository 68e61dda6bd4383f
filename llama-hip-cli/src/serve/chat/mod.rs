//! `/v1/chat/completions`

mod request;

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use llama_hip::{Event, GenerateOptions, Model, Output, Token, TokenLogprobs};
use serde_json::{Value, json};

use self::request::Request;
use super::body::{Body, Fields};
use super::error::ApiError;
use super::generation::{self, Endpoint, spelling};
use super::state::Server;

pub async fn answer(State(server): State<Arc<Server>>, body: Body) -> Result<Response, ApiError> {
    generation::answer::<ChatCompletion>(server, body).await
}

struct ChatCompletion {
    model: Model,
    /// Calls past this number are left out of the answer.
    max_calls: usize,
}

impl Endpoint for ChatCompletion {
    const ID_PREFIX: &str = "chatcmpl";
    const OBJECT: &str = "chat.completion";
    const CHUNK_OBJECT: &str = "chat.completion.chunk";

    fn start(
        server: &Server,
        fields: &Fields,
        options: GenerateOptions,
    ) -> Result<(Self, llama_hip::Response), ApiError> {
        fields.refuse("functions", json!([]))?;
        let request: Request = fields.read()?;
        let completion = Self {
            model: server.model.clone(),
            max_calls: request.max_calls(),
        };
        let (messages, options) = request.interpret(server.template.clone(), options)?;
        Ok((completion, server.engine()?.chat(&messages, &options)?))
    }

    fn whole(&mut self, output: &Output) -> Value {
        let has_content = !output.text.is_empty() || output.tool_calls.is_empty();
        let mut message =
            json!({"role": "assistant", "content": has_content.then_some(&output.text)});
        if !output.reasoning.is_empty() {
            message["reasoning_content"] = output.reasoning.as_str().into();
        }
        if !output.tool_calls.is_empty() {
            let calls = output.tool_calls.iter().take(self.max_calls);
            message["tool_calls"] = calls
                .map(|call| tool_call(&call.id, &call.name, &call.arguments))
                .collect();
        }
        let logprobs = (!output.logprobs.is_empty()).then(|| self.describe(&output.logprobs));
        json!({"message": message, "logprobs": logprobs})
    }

    fn opening(&self) -> Option<Value> {
        Some(json!({"delta": {"role": "assistant", "content": ""}}))
    }

    fn chunk(&mut self, event: Event) -> Option<Value> {
        Some(match event {
            Event::Text(text) => json!({"delta": {"content": text}}),
            Event::Reasoning(text) => json!({"delta": {"reasoning_content": text}}),
            Event::ToolCall {
                index, id, name, ..
            } if index < self.max_calls => {
                let mut call = tool_call(&id, &name, "");
                call["index"] = index.into();
                json!({"delta": {"tool_calls": [call]}})
            }
            Event::ToolArguments { index, text, .. } if index < self.max_calls => {
                json!({"delta": {"tool_calls": [{"index": index, "function": {"arguments": text}}]}})
            }
            Event::Logprobs(token) => json!({"delta": {}, "logprobs": self.describe(&[token])}),
            _ => return None,
        })
    }

    fn closing(&self) -> Value {
        json!({"delta": {}})
    }
}

fn tool_call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

impl ChatCompletion {
    fn describe(&self, logprobs: &[TokenLogprobs]) -> Value {
        let token = |&(token, logprob): &(Token, f32)| {
            let (text, bytes) = spelling(&self.model, token);
            json!({"token": text, "logprob": logprob, "bytes": bytes})
        };
        let content = logprobs.iter().map(|entry| {
            let mut described = token(&(entry.token, entry.logprob));
            described["top_logprobs"] = entry.top.iter().map(token).collect();
            described
        });
        json!({"content": Vec::from_iter(content)})
    }
}
