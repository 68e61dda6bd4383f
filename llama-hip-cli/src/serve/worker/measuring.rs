//! The tasks that generate nothing: counting, embedding and reranking.

use std::sync::Arc;

use llama_hip::{Cancel, Error, Model};

use super::admission::Turn;
use super::line::Reporter;
use super::loaded::{Interest, Loaded};
use super::options;
use super::texts::{Manner, Texts};
use crate::problem::Problem;
use crate::serve::error::ApiError;
use crate::serve::task::{Chat, Embedding, Measured, Passage, Report, Reranking};

pub fn count(loaded: &Loaded, chat: Chat, cancel: &Cancel) -> Result<Report, ApiError> {
    let generate = loaded.defaults().cancel(cancel);
    let (messages, options, _) = options::chat(chat, loaded.template.clone(), generate);
    Ok(Report::Measured(Measured {
        tokens: loaded.model.count_tokens(&messages, &options)?,
        ..Measured::default()
    }))
}

pub async fn embed(
    loaded: &Arc<Loaded>,
    request: Embedding,
    turn: Turn,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    if request.texts.is_empty() {
        return Ok(Report::Measured(Measured::default()));
    }
    let texts = |loaded: &Loaded| {
        check_lengths(&request, &loaded.model)?;
        let manner = Manner::Embed {
            truncates: request.truncates.unwrap_or(loaded.truncate),
            is_tokenized: request.texts[0].tokens().is_some(),
            kind: request.kind,
            dimensions: request.dimensions,
        };
        Ok(Texts::new(manner, String::new(), request.texts))
    };
    measure(loaded, texts, "input", turn, reporter).await
}

pub async fn rerank(
    loaded: &Arc<Loaded>,
    request: Reranking,
    turn: Turn,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    let manner = Manner::Rerank {
        truncates: request.truncates,
    };
    let texts = move |_: &Loaded| {
        Ok(Texts::new(
            manner,
            request.query,
            Passage::all(request.texts),
        ))
    };
    measure(loaded, texts, "documents", turn, reporter).await
}

/// Vectors are passed on as they are made, and the last report has the rest.
async fn measure(
    loaded: &Arc<Loaded>,
    texts: impl FnOnce(&Loaded) -> Result<Texts, ApiError> + Send + 'static,
    field: &'static str,
    turn: Turn,
    reporter: &Reporter,
) -> Result<Report, ApiError> {
    let _place = loaded.embedding.places.try_acquire().map_err(|_| {
        ApiError::busy(Problem::new(
            "the queue of embeddings is full",
            "try again later, or raise --queue",
        ))
    })?;
    let checking = turn.run(loaded, move |loaded, cancel| {
        let texts = texts(loaded)?;
        let checked = texts.check(&loaded.model, cancel);
        checked.map_err(|error| naming_the_text(error, field))?;
        Ok(texts)
    });
    let (texts, interest) = (checking.await?, Interest::default());
    let (_work, mut whole) = (loaded.pulse.expect_progress(), Measured::default());
    let mut parts = loaded.embedding.push(texts, &interest.0);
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
    Ok(Report::Measured(whole))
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
    for (index, passage) in request.texts.iter().enumerate() {
        let length = match passage {
            Passage::Text(text) => model.tokenize(text)?.len(),
            Passage::Tokens(tokens) => tokens.len(),
        };
        if length > most {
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
