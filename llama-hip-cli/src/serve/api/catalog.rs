//! What is known of a served model without loading it.

use llama_hip::Source;
use tokio::sync::Semaphore;

use crate::describe::{Description, is_made_to_embed};
use crate::problem::Problem;
use crate::serve::blocking::blocking;
use crate::serve::error::ApiError;
use crate::serve::fleet::Served;

/// What an engine gives each request without `--ctx`, if memory allows.
const DEFAULT_CONTEXT: usize = 8192;

/// One at a time, since each may read every model's header.
pub async fn in_turn<T: Send + 'static>(
    read: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    static READER: Semaphore = Semaphore::const_new(1);
    let turn = READER.acquire().await;
    blocking(move || {
        let _turn = turn;
        read()
    })
    .await
}

/// With the projector and the template that its flags choose.
pub fn describe(model: &Served) -> Result<Description, ApiError> {
    let worker = &model.spec.worker;
    let read = || -> anyhow::Result<_> {
        let mut description = Description::read(&Source::parse(&worker.model)?)?;
        description.projector = worker.flags.loading.choose_projector(description.projector);
        description.template = worker.flags.template.text()?.or(description.template);
        Ok(description)
    };
    read().map_err(|error| ApiError::unavailable(Problem::new(error.to_string(), "")))
}

/// The tokens that one request can have. Before the first load, it is what that load will ask for.
pub fn context_size(model: &Served) -> Option<usize> {
    let card = model.status().link.as_ref().map(|link| link.card.clone());
    let chosen = match card {
        Some(card) if card.has_engine => return Some(card.context_size),
        Some(card) => Some(card.context_size),
        None => model.spec.worker.flags.loading.ctx,
    };
    let info = describe(model).ok()?.info;
    let chosen = chosen.or(info.defaults().context_size);
    let trained = info.context_length()? as usize;
    Some(match is_made_to_embed(&info) {
        true => chosen.unwrap_or(trained).min(trained),
        false => chosen.unwrap_or(trained.min(DEFAULT_CONTEXT)),
    })
}
