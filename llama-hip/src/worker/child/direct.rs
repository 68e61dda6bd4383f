//! Runs the calls of an `Engine` in another process, through the library's own methods.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::loaded::Loaded;
use super::reporter::Reporter;
use crate::engine::Task;
use crate::model::Method;
use crate::worker::blocking::blocking;
use crate::worker::direct::{Answer, Call, Description};
use crate::worker::error::RequestError;
use crate::{
    Cancel, ChatOptions, EmbedOptions, Error, Event, Message, Model, RerankOptions, Response,
    Result, Token,
};

/// Gives the last answer.
pub(super) async fn perform(
    loaded: &Arc<Loaded>,
    payload: Bytes,
    cancel: Cancel,
    reporter: &Reporter,
) -> Result<Answer, RequestError> {
    reporter.send(&Answer::Received);
    // That must be on its way before the call can end the process.
    tokio::task::yield_now().await;
    let (_work, loaded) = (loaded.heartbeat.expect_progress(), Arc::clone(loaded));
    let read = blocking(move || serde_json::from_slice(&payload).map_err(Error::garbled));
    Ok(match read.await? {
        Call::Describe => Answer::Result(blocking(move || json(describe(&loaded))).await?),
        Call::Method(method, arguments) => {
            Answer::Result(blocking(move || call(&loaded.model, method, arguments, &cancel)).await?)
        }
        Call::Generate(task) => {
            relay(
                blocking(move || submit(&loaded, *task, &cancel)).await?,
                reporter,
            )
            .await?
        }
    })
}

fn submit(loaded: &Loaded, Task { input, options }: Task, cancel: &Cancel) -> Result<Response> {
    let engine = loaded.engine.start()?.ok_or_else(Error::only_embeds)?;
    engine.submit(|| input, &options.cancel(cancel))
}

async fn relay(mut response: Response, reporter: &Reporter) -> Result<Answer> {
    reporter.send(&Answer::Queued(response.prepared));
    response.started().await;
    reporter.send(&Answer::Running);
    while let Some(event) = response.next().await {
        match event? {
            done @ Event::Done(_) => return Ok(Answer::Event(done)),
            event => reporter.send(&Answer::Event(event)),
        }
        // A reply that is always ready must leave the others, and the heartbeat, their turns.
        tokio::task::coop::consume_budget().await;
    }
    Err(Error::already_failed())
}

fn describe(loaded: &Loaded) -> Description {
    let (model, engine) = (&loaded.model, loaded.engine.started());
    Description {
        facts: model.facts(),
        placement: engine
            .map_or(model.placement(), |it| it.placement())
            .clone(),
        context_size: engine.map_or(model.context_size(), |it| it.context_size()),
    }
}

fn json(value: impl Serialize) -> Result<String> {
    serde_json::to_string(&value).map_err(Error::garbled)
}

fn call(model: &Model, method: Method, arguments: Value, cancel: &Cancel) -> Result<String> {
    fn apply<A: DeserializeOwned, T: Serialize>(
        arguments: Value,
        method: impl FnOnce(A) -> Result<T>,
    ) -> Result<String> {
        json(method(
            serde_json::from_value(arguments).map_err(Error::garbled)?,
        )?)
    }
    let stoppable = |mut options: ChatOptions| {
        options.generate.cancel = Some(cancel.clone());
        options
    };
    match method {
        Method::Tokenize => apply(arguments, |text: String| model.tokenize(&text)),
        Method::TokenizeMarkup => apply(arguments, |text: String| model.tokenize_markup(&text)),
        Method::Detokenize => apply(arguments, |tokens: Vec<Token>| model.detokenize(&tokens)),
        Method::Pieces => json(model.pieces()?),
        Method::CountTokens => apply(arguments, |(messages, options): (Vec<Message>, _)| {
            model.count_tokens(&messages, &stoppable(options))
        }),
        Method::ApplyTemplate => apply(
            arguments,
            |(messages, options, opens): (Vec<Message>, _, _)| {
                model.apply_template(&messages, &stoppable(options), opens)
            },
        ),
        Method::Embed => apply(
            arguments,
            |(texts, options): (Vec<String>, EmbedOptions)| {
                model.embed_with(texts, &options.cancel(cancel))
            },
        ),
        Method::EmbedTokens => apply(
            arguments,
            |(lists, options): (Vec<Vec<Token>>, EmbedOptions)| {
                model.embed_tokens(lists, &options.cancel(cancel))
            },
        ),
        Method::RerankPairs => apply(
            arguments,
            |(pairs, options): (Vec<(String, String)>, RerankOptions)| {
                model.rerank_pairs(pairs, &options.cancel(cancel))
            },
        ),
    }
}
