//! Queues a generation's replies, and reports them as they grow.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::stream::{self, FuturesUnordered, StreamExt};
use llama_hip::{
    Cancel, Error, Event, FinishReason, GenerateOptions, Model, Response, Token, TokenLogprobs,
};

use super::admission::Turn;
use super::line::Reporter;
use super::loaded::{Interest, Loaded};
use super::options;
use crate::serve::error::ApiError;
use crate::serve::task::{Generation, Input, Prompt, Report};

/// JSON has no infinity. This is OpenAI's stand-in.
const LOWEST_LOGPROB: f32 = -9999.0;

pub async fn generate(
    loaded: &Arc<Loaded>,
    generation: Generation,
    turn: Turn,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    let interest = Interest::default();
    let start = |loaded: &Loaded, cancel: &Cancel| start(loaded, generation, cancel);
    let replies = turn.run_with(loaded, &interest, start).await?;
    let _work = loaded.pulse.expect_progress();
    reporter.send(&Report::Queued(
        replies.first().map_or(0, Response::prompt_tokens),
    ));
    let mut starts = FuturesUnordered::from_iter(replies.iter().map(Response::started));
    let starting = async {
        starts.next().await;
        reporter.send(&Report::Running);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = starting => never,
        last = relay(&loaded.model, replies, reporter) => last,
    }
}

/// Rendering and compiling happen here, and can be slow.
fn start(
    loaded: &Loaded,
    generation: Generation,
    cancel: &Cancel,
) -> Result<Vec<Response>, ApiError> {
    let (choices, places) = (generation.choices(), loaded.generator.places());
    let Generation { input, settings } = generation;
    if choices > places {
        let field = if settings.extra_copies > 0 {
            "n"
        } else {
            "prompt"
        };
        let fix = format!("send up to {places} at once, or raise --queue");
        return Err(ApiError::invalid(
            field,
            format!("it asks for {choices} answers"),
            fix,
        ));
    }
    let engine = loaded.generator.engine()?;
    let options = options::generate(&settings, &loaded.model, loaded.defaults())?.cancel(cancel);
    let copies = |options: &GenerateOptions| {
        let copy = |copy| {
            settings
                .sampling
                .for_copy(copy, &loaded.sampling)
                .over(options.clone())
        };
        Vec::from_iter((0..settings.copies()).map(copy))
    };
    let complete = |prompt: &Prompt| -> Result<Vec<_>, ApiError> {
        copies(&options)
            .iter()
            .map(|options| Ok(engine.complete(options::prompt(prompt, engine.model())?, options)?))
            .collect()
    };
    match input {
        Input::Prompt(prompt) => complete(&prompt),
        Input::Prompts(prompts) => {
            let mut replies = Vec::new();
            for (index, prompt) in prompts.iter().enumerate() {
                replies.extend(
                    complete(prompt).map_err(|error| error.at(format!("prompt[{index}]")))?,
                );
            }
            Ok(replies)
        }
        Input::Chat(chat) => {
            let (messages, chat, options) = options::chat(
                options::within(chat, engine),
                loaded.template.clone(),
                options,
            );
            let reply = |options| Ok(engine.chat(&messages, &chat.clone().generate(options))?);
            copies(&options).into_iter().map(reply).collect()
        }
    }
}

/// Gives the end of the last reply.
async fn relay(
    model: &Model,
    replies: Vec<Response>,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    let (mut unfinished, mut spelt) = (replies.len(), HashSet::new());
    let numbered = |(index, reply): (usize, Response)| reply.map(move |event| (index, event));
    let mut events = stream::select_all(replies.into_iter().enumerate().map(numbered));
    while let Some((index, event)) = events.next().await {
        let report = match event? {
            Event::Done(output) if output.finish_reason == FinishReason::Cancelled => break,
            Event::Done(mut output) => {
                (output.prompt_tokens, output.logprobs) = Default::default();
                unfinished -= 1;
                Report::Ended(index, output)
            }
            Event::Logprobs(mut entry) => {
                spell(&mut entry, |token| {
                    if spelt.insert(token) {
                        reporter.send(&Report::Spelling(
                            token,
                            model.token_bytes(token).unwrap_or_default().into(),
                        ));
                    }
                });
                Report::Event(index, Event::Logprobs(entry))
            }
            event => Report::Event(index, event),
        };
        if unfinished == 0 {
            return Ok(report);
        }
        reporter.send(&report);
        // A reply that is always ready must leave the others, and the pulse, their turns.
        tokio::task::coop::consume_budget().await;
    }
    Err(Error::Cancelled.into())
}

fn spell(entry: &mut TokenLogprobs, mut announce: impl FnMut(Token)) {
    let top = entry
        .top
        .iter_mut()
        .map(|(token, logprob)| (*token, logprob));
    for (token, logprob) in top.chain([(entry.token, &mut entry.logprob)]) {
        *logprob = logprob.max(LOWEST_LOGPROB);
        announce(token);
    }
}
