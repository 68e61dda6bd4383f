//! The answer that chats and completions share: numbered choices in an envelope.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use llama_hip::worker::{Generation, Input};
use llama_hip::{DraftsBySource, Event, FinishReason, Output, TokenLogprobs, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::endpoint::{Answer, Chunk, Endpoint};
use crate::api::fields::Fields;
use crate::api::logprobs::{Held, Spellings};
use crate::api::{settings, timings};
use crate::error::{ApiError, Dialect};

/// Changes with the release, and so whenever the same seed may give another answer.
pub const FINGERPRINT: &str = concat!("llama-hip-", env!("CARGO_PKG_VERSION"));

/// What tells a chat from a completion.
pub trait Style: Send + 'static {
    const ID_PREFIX: &str;
    const OBJECT: &str;
    const CHUNK_OBJECT: &str;
    const TAKES_ECHO: bool = false;

    /// Also gives how many alternatives each token's log-probability is to come with.
    fn read(fields: &Fields) -> Result<(Input, Option<usize>), ApiError>;

    /// A finished choice, but for its log-probabilities.
    fn whole(output: &Output) -> Value;

    /// Describes tokens that come after `offset` characters. A prompt's first has no probability.
    fn logprobs(
        spellings: &Spellings,
        logprobs: &[TokenLogprobs],
        offset: usize,
        opens_prompt: bool,
    ) -> impl Serialize;

    /// The chunk that comes before any event.
    fn opening() -> Option<Value> {
        None
    }

    fn chunk(event: Event) -> Option<Value>;

    /// A chunk with no text, to carry log-probabilities or the finish reason.
    fn blank() -> Value;
}

pub struct Choices<S> {
    count: usize,
    copies: usize,
    wants_usage: bool,
    wants_logprobs: bool,
    echoes: bool,
    held: Held,
    /// For each choice, the characters of the tokens that have been described.
    offsets: HashMap<usize, usize>,
    finished: BTreeMap<usize, Usage>,
    style: PhantomData<S>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    stream_options: StreamOptions,
    echo: bool,
}

#[derive(Default, Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Serialize)]
struct Whole<L> {
    #[serde(flatten)]
    envelope: Value,
    choices: Vec<Choice<L>>,
    usage: Value,
    timings: Option<Value>,
}

#[derive(Serialize)]
struct Choice<L> {
    #[serde(flatten)]
    fields: Value,
    logprobs: Option<L>,
}

impl<S: Style> Endpoint for Choices<S> {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        let params = fields.read::<Params>()?;
        let wants_usage = params.stream_options.include_usage == Some(true);
        let echoes = S::TAKES_ECHO && params.echo;
        if echoes {
            fields.remove("echo");
            fields.refuse("suffix", "")?;
        }
        let mut generation = settings::generation(fields, S::read)?;
        generation.settings.echoes = echoes;
        let choices = Self {
            count: generation.choices(),
            copies: generation.settings.copies(),
            wants_usage,
            wants_logprobs: generation.settings.wants_logprobs(),
            echoes,
            held: Held::default(),
            offsets: HashMap::new(),
            finished: BTreeMap::new(),
            style: PhantomData,
        };
        Ok((generation, choices))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        let choices = outputs.iter().enumerate().map(|(index, output)| Choice {
            fields: numbered(S::whole(output), index, Some(output)),
            logprobs: (!output.logprobs.is_empty())
                .then(|| S::logprobs(&answer.spellings, &output.logprobs, 0, self.echoes)),
        });
        Whole {
            envelope: Self::envelope(answer, S::OBJECT),
            choices: choices.collect(),
            usage: self.usage(&Vec::from_iter(outputs.iter().map(|output| output.usage))),
            timings: outputs.first().map(|first| timings::describe(&first.usage)),
        }
    }

    fn open(&mut self, answer: &Answer, out: &mut Chunk) {
        for (index, opening) in (0..self.count).filter_map(|index| Some((index, S::opening()?))) {
            out.data(&Self::wrap(answer, vec![numbered(opening, index, None)]));
        }
    }

    fn event(&mut self, answer: &Answer, index: usize, event: Event, out: &mut Chunk) {
        let choice = match event {
            Event::Logprobs(entry) => self.held.add(index, entry).then(S::blank),
            event => S::chunk(event),
        };
        if let Some(choice) = choice {
            out.data(&self.chunk(answer, choice, index, None));
        }
    }

    fn end(&mut self, answer: &Answer, index: usize, output: Output, out: &mut Chunk) {
        let mut last = self.chunk(answer, S::blank(), index, Some(&output));
        self.finished.insert(index, output.usage);
        if self.finished.len() < self.count {
            return out.data(&last);
        }
        let usages = Vec::from_iter(self.finished.values().copied());
        if self.wants_usage {
            out.data(&last);
            last = Self::wrap(answer, Vec::new());
            last["usage"] = self.usage(&usages);
        }
        last["timings"] = usages.first().map(timings::describe).into();
        out.data(&last);
        out.text("data: [DONE]\n\n");
    }

    fn fail(&mut self, _: &Answer, error: &ApiError, out: &mut Chunk) {
        out.data(&error.body(Dialect::OpenAi));
    }
}

impl<S: Style> Choices<S> {
    fn envelope(answer: &Answer, object: &str) -> Value {
        json!({
            "id": format!("{}-{}", S::ID_PREFIX, answer.id),
            "object": object,
            "created": answer.created,
            "model": answer.model,
            "system_fingerprint": FINGERPRINT,
        })
    }

    /// Of one choice, with the log-probabilities that have waited for it.
    fn chunk(
        &mut self,
        answer: &Answer,
        mut choice: Value,
        index: usize,
        finished: Option<&Output>,
    ) -> Value {
        let entries = self.held.take(index);
        if self.wants_logprobs && (finished.is_none() || !entries.is_empty()) {
            let opens_prompt = self.echoes && !self.offsets.contains_key(&index);
            let offset = self.offsets.entry(index).or_default();
            choice["logprobs"] = json!(S::logprobs(
                &answer.spellings,
                &entries,
                *offset,
                opens_prompt
            ));
            let length = |entry: &TokenLogprobs| answer.spellings.text(entry.token).chars().count();
            *offset += entries.iter().map(length).sum::<usize>();
        }
        Self::wrap(answer, vec![numbered(choice, index, finished)])
    }

    fn wrap(answer: &Answer, choices: Vec<Value>) -> Value {
        let mut envelope = Self::envelope(answer, S::CHUNK_OBJECT);
        envelope["choices"] = choices.into();
        envelope
    }

    /// A prompt counts once, however many answers it has.
    fn usage(&self, choices: &[Usage]) -> Value {
        let sum = |step, count: fn(&Usage) -> usize| {
            choices.iter().step_by(step).map(count).sum::<usize>()
        };
        let (prompt, generated) = (
            sum(self.copies, |usage| usage.prompt_tokens),
            sum(1, |usage| usage.generated_tokens),
        );
        let (drafted, accepted) = (
            sum(1, |usage| usage.drafted_tokens),
            sum(1, |usage| usage.accepted_tokens),
        );
        let mut drafts = DraftsBySource::default();
        choices.iter().for_each(|usage| drafts += usage.drafts);
        json!({
            "prompt_tokens": prompt,
            "completion_tokens": generated,
            "total_tokens": prompt + generated,
            "prompt_tokens_details": {"cached_tokens": sum(self.copies, |usage| usage.cached_tokens)},
            "drafted_tokens": drafted,
            "accepted_tokens": accepted,
            "drafts": drafts,
            "completion_tokens_details": {
                "accepted_prediction_tokens": accepted,
                "rejected_prediction_tokens": drafted - accepted,
            },
        })
    }
}

fn numbered(mut choice: Value, index: usize, finished: Option<&Output>) -> Value {
    let reason = finished.map(|output| match output.finish_reason {
        FinishReason::Length => "length",
        _ if output.tool_calls.is_empty() => "stop",
        _ => "tool_calls",
    });
    choice["index"] = index.into();
    choice["finish_reason"] = reason.into();
    choice
}
