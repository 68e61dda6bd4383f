//! Queues a generation's replies, and reports them as they grow.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::stream::{self, FuturesUnordered, StreamExt};

use super::admission::Permit;
use super::echo::Echo;
use super::loaded::Loaded;
use super::options;
use super::reporter::Reporter;
use crate::background::CancelOnDrop;
use crate::worker::error::{ErrorKind, RequestError};
use crate::worker::{Generation, Input, Report};
use crate::{
    Cancel, Diagnostic, Error, Event, FinishReason, GenerateOptions, Model, Overflow, Prompt,
    Response, Token, TokenLogprobs,
};

/// JSON has no infinity. This is OpenAI's stand-in.
const LOWEST_LOGPROB: f32 = -9999.0;

pub async fn generate(
    loaded: &Arc<Loaded>,
    generation: Generation,
    permit: Permit,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    let cancel_on_drop = CancelOnDrop::new(Cancel::new());
    let start = |loaded: &Loaded, cancel: &Cancel| {
        let mut generation = generation;
        check_choices(&generation, loaded.capacity)?;
        let echoes = Echo::of(&mut generation, loaded.engine.get()?)?;
        Ok((start(loaded, generation, cancel)?, echoes))
    };
    let (replies, echoes) = permit.run_with(loaded, &cancel_on_drop, start).await?;
    let _work = loaded.heartbeat.expect_progress();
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
        last = relay(&loaded.model, replies, echoes, reporter) => last,
    }
}

fn check_choices(generation: &Generation, capacity: usize) -> Result<(), RequestError> {
    let (choices, copies) = (generation.choices(), generation.settings.copies());
    if choices > capacity {
        let fix = format!("send up to {capacity} at once");
        let diagnostic = Diagnostic::new(format!("it asks for {choices} answers"), fix);
        let field = if copies > 1 { "n" } else { "prompt" };
        return Err(RequestError::new(ErrorKind::TooManyChoices, diagnostic).at(field));
    }
    Ok(())
}

/// Rendering and compiling happen here, and can be slow.
fn start(
    loaded: &Loaded,
    generation: Generation,
    cancel: &Cancel,
) -> Result<Vec<Response>, RequestError> {
    let copies = generation.settings.copies();
    let (engine, Generation { input, settings }) = (loaded.engine.get()?, generation);
    let options = options::resolve(settings, &loaded.model)?.cancel(cancel);
    // The copies must not all be the same.
    let seeded = |options: GenerateOptions| {
        (0..copies as u64).map(move |copy| {
            let mut options = options.clone();
            options.sampling.seed = options.sampling.seed.map(|seed| seed.wrapping_add(copy));
            options
        })
    };
    let complete = |prompt: &Prompt<'_>| -> Result<Vec<_>, RequestError> {
        seeded(options.clone().over(loaded.chat.generate.clone()))
            .map(|options| Ok(engine.complete(prompt.clone(), &options)?))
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
        Input::Chat(request) => {
            let mut chat = loaded.chat_options(request.options, cancel);
            // A client that counts on more context than there is gets a refusal, and does not lose turns
            // that it sized to fit. As in Ollama, none can count on more than the model was trained for.
            let trained = loaded.model.info().context_length().unwrap_or(u32::MAX) as usize;
            if request.expected_context.unwrap_or(0).min(trained) > engine.context_size() {
                chat.overflow = Overflow::Error;
            }
            let reply =
                |options| Ok(engine.chat(&request.messages, &chat.clone().generate(options))?);
            seeded(options.over(chat.generate.clone()))
                .map(reply)
                .collect()
        }
    }
}

/// Gives the end of the last reply.
async fn relay(
    model: &Model,
    replies: Vec<Response>,
    echoes: Vec<Echo>,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    let (mut unfinished, mut spelt) = (replies.len(), HashSet::new());
    let mut echoes = echoes.into_iter();
    let numbered = |(index, reply): (usize, Response)| {
        let mut echo = echoes.next().unwrap_or_default();
        let events = reply.flat_map(move |event| stream::iter(echo.precede(event)));
        events.map(move |event| (index, event))
    };
    let mut events = stream::select_all(replies.into_iter().enumerate().map(numbered));
    while let Some((index, event)) = events.next().await {
        let report = match event? {
            Event::Done(output) if output.finish_reason == FinishReason::Cancelled => break,
            Event::Done(mut output) => {
                (
                    output.prompt_tokens,
                    output.prompt_logprobs,
                    output.logprobs,
                ) = Default::default();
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
        // A reply that is always ready must leave the others, and the heartbeat, their turns.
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
