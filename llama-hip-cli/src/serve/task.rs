//! What every API's request becomes, and what a worker reports of it.

use std::collections::HashMap;

use llama_hip::{Event, Message, Output, Token};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::ApiError;
use crate::embed::KindName;
use crate::flags::SamplingFlags;

#[derive(Serialize, Deserialize)]
pub enum Task {
    Generate(Box<Generation>),
    Count(Chat),
    Inspect(Inspection),
    Embed(Embedding),
    Rerank(Reranking),
}

#[derive(Serialize, Deserialize)]
pub struct Generation {
    pub input: Input,
    pub settings: Settings,
}

/// What a request lays over its model's own settings.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub sampling: SamplingFlags,
    pub form: Option<Form>,
    pub logprobs: Option<usize>,
    /// `None` bans the token.
    pub biases: Vec<(Piece, Option<f32>)>,
    /// Only control tokens are taken.
    pub stop_tokens: Vec<Token>,
    pub shows_control_tokens: bool,
    /// The answers to each prompt, beyond the first.
    pub extra_copies: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    Chat(Chat),
    Prompt(Prompt),
    Prompts(Vec<Prompt>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Prompt {
    Tokens(Vec<Token>),
    /// Text in which a spelling such as `<|im_start|>` is that control token.
    Markup(String),
    /// Tokens among markup.
    Mixed(Vec<Piece>),
    Gap {
        before: String,
        after: String,
    },
}

/// A token, or markup for the worker to tokenize.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    Token(Token),
    Text(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Chat {
    pub messages: Vec<Message>,
    pub tools: Vec<Definition>,
    pub calling: Calling,
    pub ends_after_one_call: bool,
    pub continues_last: bool,
    pub drops_oldest: bool,
    /// The context that the client counts on. Nothing is dropped to fit a smaller one.
    pub expected_context: Option<usize>,
    pub reasoning: Reasoning,
    pub variables: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: Option<String>,
    pub parameters: Option<Value>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Calling {
    #[default]
    Auto,
    Required,
    None,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reasoning {
    pub is_on: Option<bool>,
    pub level: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Form {
    Object,
    Schema(Value),
    Grammar(String),
    Regex(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Embedding {
    pub texts: Vec<Passage>,
    /// `None` leaves it to the model's settings.
    pub truncates: Option<bool>,
    /// A length that the client wants each text cut to.
    pub most_tokens: Option<usize>,
    pub kind: Option<KindName>,
    pub dimensions: Option<usize>,
}

/// One input to embed or to rerank.
#[derive(Serialize, Deserialize)]
pub enum Passage {
    Text(String),
    Tokens(Vec<Token>),
}

#[derive(Serialize, Deserialize)]
pub struct Reranking {
    pub query: String,
    pub texts: Vec<String>,
    pub truncates: bool,
}

/// What needs only a model's vocabulary or template.
#[derive(Serialize, Deserialize)]
pub enum Inspection {
    Tokenize(Tokenization),
    Detokenize(Vec<Token>),
    ApplyTemplate {
        chat: Chat,
        add_generation_prompt: bool,
    },
}

/// In the names of llama-server's `/tokenize`.
#[derive(Serialize, Deserialize)]
pub struct Tokenization {
    pub content: String,
    #[serde(default)]
    pub add_special: bool,
    pub parse_special: Option<bool>,
    #[serde(default)]
    pub with_pieces: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// A generation has been rendered, compiled and queued, so it will not be refused.
    /// With the tokens of its first prompt.
    Queued(usize),
    /// It has left the queue.
    Running,
    /// A token's bytes, once, before the first log-probability that names it.
    Spelling(Token, Vec<u8>),
    /// Of the choice with this index.
    Event(usize, Event),
    /// Without the prompt and the log-probabilities.
    Ended(usize, Box<Output>),
    /// Some of an embedding's vectors, ahead of the rest in `Measured`.
    Vectors(Vec<Vec<f32>>),
    Measured(Measured),
    Inspected(Inspected),
    Failed(ApiError),
}

/// What came of a task that generates nothing.
#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    pub tokens: usize,
    pub vectors: Vec<Vec<f32>>,
    pub scores: Vec<f32>,
    /// The scores, from 0 to 1.
    pub relevance: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Inspected {
    pub text: String,
    pub tokens: Vec<Token>,
    /// The bytes of each of those tokens, if they were asked for.
    pub spellings: HashMap<Token, Vec<u8>>,
}

impl Task {
    pub fn chat_mut(&mut self) -> Option<&mut Chat> {
        match self {
            Self::Count(chat) | Self::Inspect(Inspection::ApplyTemplate { chat, .. }) => Some(chat),
            Self::Generate(generation) => match &mut generation.input {
                Input::Chat(chat) => Some(chat),
                Input::Prompt(_) | Input::Prompts(_) => None,
            },
            Self::Inspect(_) | Self::Embed(_) | Self::Rerank(_) => None,
        }
    }
}

impl Generation {
    pub fn choices(&self) -> usize {
        let prompts = match &self.input {
            Input::Prompts(prompts) => prompts.len(),
            Input::Chat(_) | Input::Prompt(_) => 1,
        };
        prompts.saturating_mul(self.settings.copies())
    }
}

impl Settings {
    pub fn copies(&self) -> usize {
        self.extra_copies.saturating_add(1)
    }
}

impl Passage {
    pub fn all(texts: Vec<String>) -> Vec<Self> {
        texts.into_iter().map(Self::Text).collect()
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Tokens(_) => None,
        }
    }

    pub fn tokens(&self) -> Option<&[Token]> {
        match self {
            Self::Text(_) => None,
            Self::Tokens(tokens) => Some(tokens),
        }
    }
}
