//! Embedding and reranking, which pool a text into a vector or a score.

use std::sync::Arc;

use super::admission::Permit;
use super::loaded::Loaded;
use super::reporter::Reporter;
use super::texts::{Operation, Texts};
use crate::Diagnostic;
use crate::background::CancelOnDrop;
use crate::worker::error::RequestError;
use crate::worker::{Embedding, Passage, PoolingOutput, Report, Reranking};
use crate::{Cancel, Error, Model};

pub async fn embed(
    loaded: &Arc<Loaded>,
    request: Embedding,
    permit: Permit,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    if request.texts.is_empty() {
        return Ok(Report::Pooled(PoolingOutput::default()));
    }
    let texts = |loaded: &Loaded| {
        check_lengths(&request, &loaded.model)?;
        let (mut options, is_tokenized) = (request.options, request.texts[0].tokens().is_some());
        options.truncate = options.truncate.or(loaded.truncate).or(Some(false));
        let operation = Operation::Embed {
            options,
            is_tokenized,
        };
        Ok(Texts::new(operation, String::new(), request.texts))
    };
    pool(loaded, texts, "input", permit, reporter).await
}

pub async fn rerank(
    loaded: &Arc<Loaded>,
    request: Reranking,
    permit: Permit,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    let operation = Operation::Rerank(request.options);
    let texts = move |_: &Loaded| {
        Ok(Texts::new(
            operation,
            request.query,
            Passage::all(request.texts),
        ))
    };
    pool(loaded, texts, "documents", permit, reporter).await
}

/// Vectors are passed on as they are made, and the last report has the rest.
async fn pool(
    loaded: &Arc<Loaded>,
    texts: impl FnOnce(&Loaded) -> Result<Texts, RequestError> + Send + 'static,
    field: &'static str,
    permit: Permit,
    reporter: &Reporter,
) -> Result<Report, RequestError> {
    let _place = loaded
        .embedding
        .places
        .try_acquire()
        .map_err(|_| RequestError::queue_full("the queue of embeddings is full"))?;
    let checking = permit.run(loaded, move |loaded, cancel| {
        let texts = texts(loaded)?;
        let checked = texts.check(&loaded.model, cancel);
        checked.map_err(|error| naming_the_text(error, field))?;
        Ok(texts)
    });
    let (texts, cancel_on_drop) = (checking.await?, CancelOnDrop::new(Cancel::new()));
    let (_work, mut whole) = (loaded.heartbeat.expect_progress(), PoolingOutput::default());
    let mut parts = loaded.embedding.push(texts, &cancel_on_drop.flag);
    while let Some(part) = parts.next().await? {
        let part = part.map_err(|error| naming_the_text(error, field))?;
        check_numbers(part.vectors.iter().flatten().chain(&part.scores))?;
        whole.tokens += part.tokens;
        whole.scores.extend(part.scores);
        whole.relevance.extend(part.relevance);
        if parts.is_done() {
            whole.vectors = part.vectors;
        } else {
            reporter.send(&Report::Vectors(part.vectors));
        }
    }
    Ok(Report::Pooled(whole))
}

fn check_numbers<'a>(numbers: impl IntoIterator<Item = &'a f32>) -> Result<(), RequestError> {
    let problem = || {
        Diagnostic::new(
            "the model gave something that is not a number",
            "its file may be damaged; fetch it again",
        )
    };
    match numbers.into_iter().all(|number| number.is_finite()) {
        true => Ok(()),
        false => Err(RequestError::internal(problem())),
    }
}

/// A text is only ever cut to the model's window.
fn check_lengths(request: &Embedding, model: &Model) -> Result<(), RequestError> {
    let trained = model.info().context_length().unwrap_or(u32::MAX);
    let window = model.context_size().min(trained as usize);
    let Some(most) = request.most_tokens.filter(|&most| most < window) else {
        return Ok(());
    };
    for (index, passage) in request.texts.iter().enumerate() {
        let length = match passage {
            Passage::Text(text) => model.tokenize(text)?.len(),
            Passage::Tokens(tokens) => tokens.len(),
        };
        if length > most {
            let cause = format!("input[{index}] is longer, and can only be cut to {window} tokens");
            return Err(RequestError::invalid(
                "truncate_prompt_tokens",
                cause,
                "send -1, or a shorter text",
            ));
        }
    }
    Ok(())
}

fn naming_the_text(error: Error, field: &str) -> RequestError {
    match error {
        Error::TooLong {
            index: Some(index), ..
        } => RequestError::from(error).at(format!("{field}[{index}]")),
        error => error.into(),
    }
}
