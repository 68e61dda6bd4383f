//! The tasks that generate nothing: counting, embedding and reranking.

use std::sync::Arc;

use llama_hip::{Error, Model, RerankOptions};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::embedding_queue::Manner;
use super::loaded::{Interest, Loaded};
use super::options;
use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::task::{Chat, Embedding, Measured, Reranking};

/// Counts have no queue to bound their threads.
static COUNTERS: Semaphore = Semaphore::const_new(8);

pub async fn count(loaded: &Arc<Loaded>, chat: Chat) -> Result<Measured, ApiError> {
    let (turn, interest) = (COUNTERS.acquire().await, Interest::default());
    let generate = loaded.defaults().cancel(&interest.0);
    let ((messages, options, _), model) = (
        options::chat(chat, loaded.template.clone(), generate),
        loaded.model.clone(),
    );
    blocking(move || {
        let _turn = turn;
        Ok(Measured {
            tokens: model.count_tokens(&messages, &options)?,
            ..Measured::default()
        })
    })
    .await
}

pub async fn embed(loaded: &Loaded, request: Embedding) -> Result<Measured, ApiError> {
    if request.texts.is_empty() {
        return Ok(Measured::default());
    }
    let (_place, model) = (place(loaded)?, loaded.model.clone());
    let request = blocking(move || check_lengths(&request, &model).map(|()| request)).await?;
    let manner = Manner {
        truncates: request.truncates.unwrap_or(loaded.truncate),
        kind: request.kind,
        dimensions: request.dimensions,
    };
    let (interest, _work) = (Interest::default(), loaded.pulse.expect_progress());
    let embedded = loaded
        .embedding
        .embed(request.texts, manner, &interest.0)
        .await?;
    let embedded = embedded.map_err(|error| naming_the_text(error, "input"))?;
    check_numbers(embedded.vectors.iter().flatten())?;
    Ok(embedded)
}

pub async fn rerank(loaded: &Loaded, request: Reranking) -> Result<Measured, ApiError> {
    let (_place, _work) = (place(loaded)?, loaded.pulse.expect_progress());
    let options = RerankOptions::new().truncate(request.truncates);
    let ranking = loaded
        .model
        .rerank_async(&request.query, request.texts, &options)
        .await;
    let ranking = ranking.map_err(|error| naming_the_text(error, "documents"))?;
    check_numbers(&ranking.scores)?;
    Ok(Measured {
        tokens: ranking.usage.prompt_tokens,
        scores: ranking.scores,
        vectors: Vec::new(),
    })
}

fn place(loaded: &Loaded) -> Result<SemaphorePermit<'_>, ApiError> {
    let full = |_| {
        ApiError::busy(Problem::new(
            "the queue of embeddings is full",
            "try again later, or raise --queue",
        ))
    };
    loaded.embedding.places.try_acquire().map_err(full)
}

fn check_numbers<'a>(numbers: impl IntoIterator<Item = &'a f32>) -> Result<(), ApiError> {
    let problem = || {
        Problem::new(
            "the model gave something that is not a number",
            "its file may be damaged; fetch it again",
        )
    };
    match numbers.into_iter().all(|number| number.is_finite()) {
        true => Ok(()),
        false => Err(ApiError::internal(problem())),
    }
}

/// A text is only ever cut to the model's window.
fn check_lengths(request: &Embedding, model: &Model) -> Result<(), ApiError> {
    let trained = model.info().context_length().unwrap_or(u32::MAX);
    let window = model.context_size().min(trained as usize);
    let Some(most) = request.most_tokens.filter(|&most| most < window) else {
        return Ok(());
    };
    for (index, text) in request.texts.iter().enumerate() {
        if model.tokenize(text)?.len() > most {
            let cause = format!("input[{index}] is longer, and can only be cut to {window} tokens");
            return Err(ApiError::invalid(
                "truncate_prompt_tokens",
                cause,
                "send -1, or a shorter text",
            ));
        }
    }
    Ok(())
}

fn naming_the_text(error: Error, field: &str) -> ApiError {
    match error {
        Error::TooLong {
            index: Some(index), ..
        } => ApiError::from(error)
            .at(format!("{field}[{index}]"))
            .with_fix("split the text, send `\"truncate\": true`, or serve with --truncate"),
        error => error.into(),
    }
}
