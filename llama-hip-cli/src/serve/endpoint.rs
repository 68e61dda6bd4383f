//! What tells a chat from a completion.

use llama_hip::{Event, GenerateOptions, Model, Output, Response, Token, TokenLogprobs};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::error::ApiError;
use super::fields::Fields;
use super::state::Server;

/// One endpoint's request, and its way to write a choice of the answer.
pub trait Endpoint: Sized + Send + 'static {
    const ID_PREFIX: &str;
    const OBJECT: &str;
    const CHUNK_OBJECT: &str;

    fn read(fields: &Fields) -> Result<Self, ApiError>;

    /// Queues a reply for each choice. Rendering and compiling happen here, and can be slow.
    fn start(self, server: &Server, options: GenerateOptions) -> Result<Vec<Response>, ApiError>;

    /// A finished choice, but for its log-probabilities.
    fn whole(output: &Output) -> Value;

    /// Describes tokens that come after `offset` characters.
    fn logprobs(model: &Model, logprobs: &[TokenLogprobs], offset: usize) -> impl Serialize;

    /// The chunk that comes before any event.
    fn opening() -> Option<Value> {
        None
    }

    fn chunk(event: Event) -> Option<Value>;

    /// A chunk with no text, to carry log-probabilities or the finish reason.
    fn blank() -> Value;
}

/// An array whose items are made as they are written. Held all at once as `Value`s, a reply's
/// log-probabilities take 25 times the memory of their text.
pub struct Lazy<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Lazy<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// A generated token's text, in which part of a character shows as U+FFFD, and its bytes.
pub fn spelling(model: &Model, token: Token) -> (String, &[u8]) {
    let bytes = model.token_bytes(token).unwrap_or_default();
    (String::from_utf8_lossy(bytes).into_owned(), bytes)
}
