//! `/completion` and `/infill`

use llama_hip::Prompt;
use llama_hip::worker::{Generation, Input};
use llama_hip::{Event, FinishReason, Output, Token, TokenLogprobs};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::endpoint::{Answer, Chunk, Endpoint};
use crate::api::fields::Fields;
use crate::api::logprobs::Held;
use crate::api::prompts::Prompts;
use crate::api::{settings, timings};
use crate::error::{ApiError, Dialect};

pub type Completion = Native<false>;
pub type Infill = Native<true>;

pub struct Native<const IS_INFILL: bool> {
    wanted: Params,
    held: Held,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    n_probs: usize,
    return_tokens: bool,
    stream: bool,
}

#[derive(Deserialize)]
struct Plain {
    prompt: Prompts,
}

#[derive(Deserialize)]
struct Gap {
    input_prefix: String,
    input_suffix: String,
    /// The start of the line that is being written.
    #[serde(default)]
    prompt: String,
    #[serde(default)]
    input_extra: Vec<Extra>,
}

#[derive(Deserialize)]
struct Extra {
    filename: Option<String>,
    text: String,
}

#[derive(Serialize)]
struct StreamChunk<L> {
    #[serde(flatten)]
    fields: Value,
    tokens: Vec<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_probabilities: Option<L>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Whole<P> {
    One(P),
    Many(Vec<P>),
}

impl<const IS_INFILL: bool> Endpoint for Native<IS_INFILL> {
    fn read(fields: &mut Fields) -> Result<(Generation, Self), ApiError> {
        let wanted: Params = fields.read()?;
        // The other paths lack it, and so refuse it.
        fields.remove("n_probs");
        let generation = settings::generation(fields, |fields| {
            let input = match IS_INFILL {
                true => fields.read::<Gap>()?.into_input(),
                false => fields.read::<Plain>()?.prompt.into_input()?,
            };
            // A stream learns its tokens from their log-probabilities.
            let needs_logprobs = wanted.n_probs > 0 || (wanted.stream && wanted.return_tokens);
            Ok((input, needs_logprobs.then_some(wanted.n_probs)))
        })?;
        let held = Held::default();
        Ok((generation, Self { wanted, held }))
    }

    fn whole(&self, answer: &Answer, outputs: &[Output]) -> impl Serialize {
        let mut parts = Vec::from_iter(outputs.iter().enumerate().map(|(index, output)| {
            let fields = finished(answer, index, output, &output.text);
            let tokens = output
                .tokens
                .iter()
                .copied()
                .filter(|_| self.wanted.return_tokens);
            self.part(answer, fields, tokens.collect(), &output.logprobs)
        }));
        match parts.len() {
            1 => Whole::One(parts.remove(0)),
            _ => Whole::Many(parts),
        }
    }

    fn event(&mut self, answer: &Answer, index: usize, event: Event, out: &mut Chunk) {
        let text = match event {
            Event::Text(text) => Some(text),
            Event::Logprobs(entry) => self.held.add(index, entry).then(String::new),
            _ => None,
        };
        if let Some(text) = text {
            let fields = json!({"index": index, "content": text, "stop": false});
            self.send(answer, index, fields, out);
        }
    }

    fn end(&mut self, answer: &Answer, index: usize, output: Output, out: &mut Chunk) {
        self.send(answer, index, finished(answer, index, &output, ""), out);
    }

    fn fail(&mut self, _: &Answer, error: &ApiError, out: &mut Chunk) {
        out.data(&error.body(Dialect::OpenAi));
    }
}

impl<const IS_INFILL: bool> Native<IS_INFILL> {
    fn part(
        &self,
        answer: &Answer,
        fields: Value,
        tokens: Vec<Token>,
        logprobs: &[TokenLogprobs],
    ) -> impl Serialize {
        let described = || answer.spellings.describe_with_ids(logprobs);
        StreamChunk {
            fields,
            tokens,
            completion_probabilities: (self.wanted.n_probs > 0).then(described),
        }
    }

    fn send(&mut self, answer: &Answer, index: usize, fields: Value, out: &mut Chunk) {
        let entries = self.held.take(index);
        let tokens = entries.iter().map(|entry| entry.token).collect();
        out.data(&self.part(answer, fields, tokens, &entries));
    }
}

impl Gap {
    fn into_input(self) -> Input {
        let mut before = String::new();
        for Extra { filename, text } in self.input_extra {
            before.extend(filename.map(|name| name + "\n"));
            before += &(text + "\n");
        }
        Input::Prompt(Prompt::infill(
            before + &self.input_prefix + &self.prompt,
            self.input_suffix,
        ))
    }
}

fn finished(answer: &Answer, index: usize, output: &Output, content: &str) -> Value {
    json!({
        "index": index,
        "content": content,
        "stop": true,
        "model": answer.model,
        "stop_type": match output.finish_reason {
            FinishReason::Length => "limit",
            _ if output.stop.is_some() => "word",
            _ => "eos",
        },
        "stopping_word": output.stop.as_deref().unwrap_or_default(),
        "truncated": output.finish_reason == FinishReason::Length
            && output.usage.prompt_tokens + output.usage.generated_tokens > answer.context_size,
        "has_new_line": output.text.contains('\n'),
        "tokens_evaluated": output.usage.prompt_tokens,
        "tokens_cached": output.usage.cached_tokens,
        "tokens_predicted": output.usage.generated_tokens,
        "timings": timings::describe(&output.usage),
    })
}
