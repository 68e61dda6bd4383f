//! The one type that every request is read into. It is made of the library's own options.

use serde::{Deserialize, Serialize};

use crate::constraint::ConstraintSpec;
use crate::generate::TokenOrMarkup;
use crate::{ChatOptions, EmbedOptions, GenerateOptions, Message, Prompt, RerankOptions, Token};

/// Its options lie over those of the [`WorkerConfig`](super::WorkerConfig).
#[derive(Serialize, Deserialize)]
pub enum Request {
    Generate(Box<Generation>),
    CountTokens(Box<ChatRequest>),
    Inspect(Inspection),
    Embed(Embedding),
    Rerank(Reranking),
}

#[derive(Serialize, Deserialize)]
pub struct Generation {
    pub input: Input,
    pub settings: GenerationSettings,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    Chat(Box<ChatRequest>),
    Prompt(Prompt<'static>),
    Prompts(Vec<Prompt<'static>>),
}

/// The options, and what can become options only with the model's vocabulary.
#[derive(Default, Serialize, Deserialize)]
pub struct GenerationSettings {
    pub options: GenerateOptions,
    /// `None` bans the tokens.
    pub logit_bias: Vec<(TokenOrMarkup, Option<f32>)>,
    /// Only control tokens are taken.
    pub stop_tokens: Vec<Token>,
    /// The answers to each prompt, beyond the first. Each has the seed after the last one's.
    pub extra_copies: usize,
    /// Whether a completion's text, and any log-probabilities, begin with its prompt's.
    pub echoes: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ChatRequest {
    pub messages: Vec<Message>,
    pub options: ChatOptions,
    /// The context that the client counts on. Nothing is dropped to fit a smaller one.
    pub expected_context: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Embedding {
    pub texts: Vec<Passage>,
    pub options: EmbedOptions,
    /// A length that the client wants each text cut to.
    pub most_tokens: Option<usize>,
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
    pub options: RerankOptions,
}

/// What needs only a model's vocabulary or template.
#[derive(Serialize, Deserialize)]
pub enum Inspection {
    Tokenize(Tokenization),
    Detokenize(Vec<Token>),
    ApplyTemplate {
        chat: Box<ChatRequest>,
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

impl Request {
    pub(super) fn chat_mut(&mut self) -> Option<&mut ChatRequest> {
        match self {
            Self::CountTokens(chat) | Self::Inspect(Inspection::ApplyTemplate { chat, .. }) => {
                Some(chat)
            }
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

impl ChatRequest {
    pub fn new(messages: Vec<Message>, options: ChatOptions) -> Box<Self> {
        Box::new(Self {
            messages,
            options,
            expected_context: None,
        })
    }

    pub fn continues_final_message(&self) -> bool {
        self.options.continues
    }
}

impl GenerationSettings {
    /// The constraint is compiled by the worker, within its bounds on memory.
    pub fn constrain(&mut self, spec: Option<ConstraintSpec>) {
        self.options.constraint = spec.map(Into::into);
    }

    pub fn set_logprobs(&mut self, alternatives: Option<usize>) {
        self.options.logprobs = alternatives;
    }

    pub fn wants_logprobs(&self) -> bool {
        self.options.logprobs.is_some()
    }

    pub fn limits_tokens(&self) -> bool {
        self.options.max_tokens.is_some()
    }

    pub fn copies(&self) -> usize {
        self.extra_copies.saturating_add(1)
    }
}

impl Passage {
    pub fn all(texts: Vec<String>) -> Vec<Self> {
        texts.into_iter().map(Self::Text).collect()
    }

    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Tokens(_) => None,
        }
    }

    pub(super) fn tokens(&self) -> Option<&[Token]> {
        match self {
            Self::Text(_) => None,
            Self::Tokens(tokens) => Some(tokens),
        }
    }
}
