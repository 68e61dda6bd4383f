//! Finding a model's multi-token head, and whether it can be used. One that cannot costs only speed.

use std::path::{Path, PathBuf};

use llama_hip_models::{draft_head_of, gguf};

use super::draft;
use super::fetched::Fetched;
use crate::device::Work;
use crate::native::{ContextParams, DraftHead, ModelParams, Native, Undo};
use crate::{Error, ModelInfo, Result};

pub(super) struct PlannedHead {
    pub(super) location: DraftHead,
    /// Of the weights that the model multiplies a token with.
    pub(super) share: f32,
}

impl PlannedHead {
    /// The first that works of the `named` one, the model's own, and the one beside it.
    pub(super) fn choose(
        native: Native,
        model: &Fetched,
        named: Option<PathBuf>,
        context: ContextParams,
    ) -> Option<Self> {
        let built_in = model.info.has_draft_head().then_some(None);
        let beside = std::iter::once_with(|| draft_head_of(&model.path)).flatten();
        let mut files = (named.into_iter().map(Some).chain(built_in)).chain(beside.map(Some));
        files.find_map(|file| {
            let head = file.as_deref().map_or_else(|| Ok(Self::built_in(&model.info)), |path| Self::read(path, &model.info));
            let checked = head.and_then(|head| head.check(native, model, context).map(|()| head));
            let path = file.as_ref().unwrap_or(&model.path).display();
            let report = |error: &Error| tracing::warn!(target: "llama_hip", "the draft head in {path} is not used: {}", error.message().trim_start_matches("draft: "));
            checked.inspect_err(report).ok()
        })
    }

    /// It is one more block, and the model's own output matrix.
    fn built_in(model: &ModelInfo) -> Self {
        let output =
            model.vocabulary_size() as f64 * f64::from(model.embedding_length().unwrap_or(0)) / 1e9;
        let all = Work::of(model).for_a_token();
        let block = (all - output) / f64::from(model.layer_count().unwrap_or(1));
        Self {
            location: DraftHead::BuiltIn,
            share: ((output + block) / all) as f32,
        }
    }

    fn read(path: &Path, model: &ModelInfo) -> Result<Self> {
        let info = gguf::validate_draft_head(path)?;
        if !info.has_draft_head() {
            return Err(unusable(format!(
                "only multi-token heads are supported, and it is {}",
                info.architecture()
            )));
        }
        draft::check_vocabulary(model, &info)?;
        if info.vocabulary_size() != model.vocabulary_size() {
            return Err(unusable(
                "it has another number of tokens than the model".into(),
            ));
        }
        let [its, all] = [&info, model].map(|info| Work::of(info).for_a_token());
        Ok(Self {
            location: DraftHead::File {
                path: path.into(),
                architecture: info.architecture().into(),
            },
            share: (its / all) as f32,
        })
    }

    /// Measuring builds its graph, with no weights.
    fn check(&self, native: Native, model: &Fetched, context: ContextParams) -> Result<()> {
        let info = &model.info;
        if native.undo_of(info.architecture()) == Undo::Impossible {
            return Err(unusable(draft::NO_ROLLBACK.into()));
        }
        let mut params = ModelParams::new(native, &[], None);
        params.measure_without_vocabulary(info.architecture(), info.vocabulary_size());
        params.head = Some(self.location.clone());
        let measured = params.measure(&model.path, &context.sized(1, 1));
        measured
            .map(drop)
            .map_err(|failure| unusable(failure.reason))
    }
}

fn unusable(reason: String) -> Error {
    Error::invalid("draft", reason, "use the head that was made for this model")
}
