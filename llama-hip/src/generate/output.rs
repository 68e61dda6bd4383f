//! What a generation gives.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::draft::DraftsBySource;
use crate::{Error, Message, Result, Token, TokenLogprobs, ToolCall};

/// One step of a reply, as it is generated. It serialises under its name, such as `{"text": "Hi"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// More of the answer, in whole characters.
    Text(String),
    /// More of the reasoning that comes before the answer.
    Reasoning(String),
    /// The model has begun to call a tool.
    #[non_exhaustive]
    ToolCall {
        /// Its place among this reply's calls.
        index: usize,
        /// What its result must refer to.
        id: String,
        /// The tool's name.
        name: String,
    },
    /// More of the JSON text of a call's arguments.
    #[non_exhaustive]
    ToolArguments {
        /// The call's place among this reply's calls.
        index: usize,
        /// The text to append.
        text: String,
    },
    /// A token's log-probability, if they were asked for. It comes before that token's text.
    Logprobs(TokenLogprobs),
    /// The log-probability of the prompt's next token, if those were [asked for](crate::GenerateOptions::prompt_logprobs).
    PromptLogprobs(TokenLogprobs),
    /// More of the prompt has been evaluated, if that was [asked for](crate::GenerateOptions::prefill_progress).
    #[non_exhaustive]
    Prefill {
        /// The tokens so far, with those that were cached.
        done: usize,
        /// All of the prompt's.
        total: usize,
    },
    /// A tool loop has run a call, or has had it refused.
    #[non_exhaustive]
    ToolResult {
        /// The whole call.
        call: ToolCall,
        /// What the model is told.
        text: String,
    },
    /// The whole reply. Only an engine's response, read as a `Stream`, ends with this.
    Done(Box<Output>),
}

impl Event {
    pub(crate) fn add_to(&self, message: &mut Message) {
        match self {
            Self::Text(text) => message.content += text,
            Self::Reasoning(text) => message.reasoning += text,
            _ => {}
        }
    }
}

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended it, a stop string appeared, or the constraint is complete.
    Stop,
    /// It reached the token limit or the end of the context.
    Length,
    /// It was cancelled.
    Cancelled,
}

/// Token counts and timings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens of the whole input.
    pub prompt_tokens: usize,
    /// How many of them were remembered from earlier work, and so not evaluated.
    pub cached_tokens: usize,
    /// The tokens that were generated.
    pub generated_tokens: usize,
    /// The tokens that were drafted for [speculation](crate::GenerateOptions::speculate).
    pub drafted_tokens: usize,
    /// How many of them the model then generated.
    pub accepted_tokens: usize,
    /// Those two counts for each source of drafts.
    pub drafts: DraftsBySource,
    /// The messages of a chat that were [left out](crate::Overflow::DropOldest) of the input.
    pub omitted_messages: usize,
    /// The bytes that were cut from the ends of tools' results, in the messages that stayed.
    pub omitted_bytes: usize,
    /// The pictures that had to be encoded, as no earlier work had them.
    pub encoded_pictures: usize,
    /// The time to evaluate the input.
    pub prompt_time: Duration,
    /// The time from then to the end.
    pub generation_time: Duration,
}

/// A finished generation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// The answer.
    pub text: String,
    /// What the model thought before answering, if it is one that does.
    pub reasoning: String,
    /// The complete calls that the model made.
    pub tool_calls: Vec<ToolCall>,
    /// The calls whose arguments are not JSON, mostly because the reply ended in the middle of them.
    #[serde(default)]
    pub incomplete_calls: Vec<ToolCall>,
    /// The generated tokens, without the one by which the model ended.
    pub tokens: Vec<Token>,
    /// The tokens that the model was given, with [`Picture::TOKEN`](crate::Picture::TOKEN) where it saw a picture.
    pub prompt_tokens: Vec<Token>,
    /// One for each of `tokens`, if they were asked for.
    pub logprobs: Vec<TokenLogprobs>,
    /// One for each of `prompt_tokens` but the first, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompt_logprobs: Vec<TokenLogprobs>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The [stop string](crate::GenerateOptions::stop) at which it ended, if any.
    pub stop: Option<String>,
    /// Token counts and timings.
    pub usage: Usage,
}

impl Output {
    /// Reads the answer as JSON. One that was cut short is an error, even if it would parse.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        match self.finish_reason {
            FinishReason::Stop => Ok(llama_hip_schema::json::parse_output(
                &self.text,
                "constrain the reply to this type's schema",
            )?),
            FinishReason::Cancelled => Err(Error::Cancelled),
            FinishReason::Length => Err(Error::Output {
                text: self.text.clone(),
                reason: "the token limit cut it short".into(),
                fix: "allow more tokens, or bound the schema's strings and arrays",
            }),
        }
    }
}

impl From<&Output> for Message {
    fn from(output: &Output) -> Self {
        Self {
            reasoning: output.reasoning.clone(),
            tool_calls: output.tool_calls.clone(),
            ..Self::assistant(&output.text)
        }
    }
}
