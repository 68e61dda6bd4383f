//! What tells one API's generation from another's.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use llama_hip::worker::{Generation, encode};
use llama_hip::{Event, Output};
use serde::Serialize;
use serde_json::Value;

use super::fields::Fields;
use super::logprobs::Spellings;
use crate::error::ApiError;

/// One path's request, and what it keeps to write the answer.
pub trait Endpoint: Sized + Send + 'static {
    const FRAMING: Framing = Framing::Events;

    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError>;

    /// The answer to a request that wants no stream. There is an output for each choice.
    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize;

    fn open(&mut self, _answer: &Answer, _out: &mut Chunk) {}

    fn event(&mut self, answer: &Answer, choice: usize, event: Event, out: &mut Chunk);

    fn end(&mut self, answer: &Answer, choice: usize, output: Output, out: &mut Chunk);

    /// The status has been sent, so the failure is the stream's last word.
    fn fail(&mut self, answer: &Answer, error: &ApiError, out: &mut Chunk);
}

#[derive(PartialEq)]
pub enum Framing {
    /// Server-sent events, for a request that asks for a stream.
    Events,
    /// Lines of JSON, unless a request asks for none.
    Lines,
}

/// What every API says of an answer.
pub struct Answer {
    pub model: String,
    /// Unique on this server.
    pub id: String,
    pub created: u64,
    pub started: Instant,
    pub spellings: Spellings,
    /// Of the first choice, from before a stream opens.
    pub prompt_tokens: usize,
    /// The most tokens that a prompt and its answer can have together.
    pub context_size: usize,
    /// The pieces of reasoning so far. Each is a token, but where a character or a tag spans several.
    pub reasoning_tokens: usize,
}

impl Answer {
    pub fn new(model: &str) -> Self {
        static ANSWERS: AtomicU64 = AtomicU64::new(0);
        let (created, number) = (
            unix_seconds(SystemTime::now()),
            ANSWERS.fetch_add(1, Ordering::Relaxed),
        );
        Self {
            model: model.into(),
            id: format!("{created:x}{number:08x}"),
            created,
            started: Instant::now(),
            spellings: Spellings::default(),
            prompt_tokens: 0,
            context_size: 0,
            reasoning_tokens: 0,
        }
    }
}

pub fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or(Duration::ZERO)
        .as_secs()
}

/// The next bytes of a stream. Compact JSON has no line break, so no text can forge an event.
#[derive(Default)]
pub struct Chunk(pub Vec<u8>);

impl Chunk {
    pub fn data(&mut self, value: &impl Serialize) {
        self.0
            .extend_from_slice(&[b"data: ", &*encode(value), b"\n\n"].concat());
    }

    /// An event that is named for its `type`.
    pub fn typed(&mut self, event: &Value) {
        self.text(&format!(
            "event: {}\n",
            event["type"].as_str().unwrap_or_default()
        ));
        self.data(event);
    }

    pub fn line(&mut self, value: &impl Serialize) {
        self.0.extend_from_slice(&encode(value));
        self.text("\n");
    }

    pub fn text(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }
}
