//! Log-probabilities, as the APIs write them.

use std::collections::HashMap;

use llama_hip::{Token, TokenLogprobs};
use serde::{Serialize, Serializer};

/// Markup has no text to go with, so this many entries go alone.
const MOST_HELD: usize = 16;

/// The bytes of the tokens that an answer names. Only its worker has the vocabulary.
#[derive(Default)]
pub struct Spellings(HashMap<Token, Vec<u8>>);

/// Entries that wait for the text of their tokens, with which a stream's clients expect them.
#[derive(Default)]
pub struct Held(HashMap<usize, Vec<TokenLogprobs>>);

#[derive(Serialize)]
struct Described<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Token>,
    token: String,
    logprob: f64,
    bytes: &'a [u8],
    #[serde(skip_serializing_if = "Option::is_none")]
    top_logprobs: Option<Vec<Self>>,
}

impl Spellings {
    pub fn learn(&mut self, token: Token, bytes: Vec<u8>) {
        self.0.insert(token, bytes);
    }

    /// Part of a character shows as U+FFFD.
    pub fn text(&self, token: Token) -> String {
        String::from_utf8_lossy(self.bytes(token)).into_owned()
    }

    /// In the form of OpenAI's chats, which Ollama has too.
    pub fn describe(&self, logprobs: &[TokenLogprobs]) -> impl Serialize {
        self.entries(logprobs, false)
    }

    /// In llama-server's form.
    pub fn describe_with_ids(&self, logprobs: &[TokenLogprobs]) -> impl Serialize {
        self.entries(logprobs, true)
    }

    fn entries(&self, logprobs: &[TokenLogprobs], with_ids: bool) -> impl Serialize {
        let describe = move |(token, logprob): (Token, f32)| Described {
            id: with_ids.then_some(token),
            token: self.text(token),
            logprob: logprob.into(),
            bytes: self.bytes(token),
            top_logprobs: None,
        };
        Lazy(logprobs.iter().map(move |entry| Described {
            top_logprobs: Some(entry.top.iter().copied().map(describe).collect()),
            ..describe((entry.token, entry.logprob))
        }))
    }

    fn bytes(&self, token: Token) -> &[u8] {
        self.0.get(&token).map_or(&[], Vec::as_slice)
    }
}

impl Held {
    /// Says whether the choice's entries must now be sent.
    pub fn add(&mut self, choice: usize, entry: TokenLogprobs) -> bool {
        let entries = self.0.entry(choice).or_default();
        entries.push(entry);
        entries.len() >= MOST_HELD
    }

    pub fn take(&mut self, choice: usize) -> Vec<TokenLogprobs> {
        self.0.remove(&choice).unwrap_or_default()
    }
}

/// An array whose items are made as they are written. Held all at once as `Value`s, a reply's
/// log-probabilities take 25 times the memory of their text.
pub struct Lazy<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Lazy<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
