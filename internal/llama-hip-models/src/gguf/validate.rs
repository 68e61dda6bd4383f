//! The checks before a file is handed to llama.cpp.

use std::path::Path;

use super::header::Header;
use super::{Kind, ModelInfo, hyperparameters, split, vocabulary};
use crate::GgufError;

/// Reads a model's headers and checks that it can be handed to llama.cpp.
pub fn validate(path: &Path) -> Result<ModelInfo, GgufError> {
    let info = validate_draft_head(path)?;
    if info.is_draft_head() {
        return Err(GgufError::DraftHeadAsModel { path: path.into() });
    }
    Ok(info)
}

/// The same for a file that may have only a draft head.
pub fn validate_draft_head(path: &Path) -> Result<ModelInfo, GgufError> {
    let parts = split::read_all(path)?;
    let first = &parts[0];
    if first.metadata.text("general.type").as_deref() == Some("adapter") {
        return Err(GgufError::AdapterAsModel { path: path.into() });
    }
    let info = ModelInfo::of(&parts)?;
    if info.architecture() == "clip" {
        return Err(GgufError::ProjectorAsModel { path: path.into() });
    }
    hyperparameters::check(&first.metadata, info.architecture())
        .and_then(|()| vocabulary::check(&first.metadata))
        .map_err(|reason| GgufError::malformed(path, reason))?;
    parts.iter().try_for_each(Header::check_tensor_types)?;
    Ok(info)
}

/// Checks that a LoRA adapter can be handed to llama.cpp.
pub fn validate_adapter(path: &Path) -> Result<(), GgufError> {
    let header = Header::read(path)?;
    let metadata = &header.metadata;
    if metadata.text("general.type").as_deref() != Some("adapter") {
        return Err(GgufError::NotAdapter { path: path.into() });
    }
    let check = || {
        metadata.expect("general.architecture", Kind::Text)?;
        metadata.expect("adapter.type", Kind::Text)?;
        metadata.expect("adapter.lora.alpha", Kind::F32)?;
        if metadata
            .float("adapter.lora.alpha")
            .is_some_and(|alpha| !alpha.is_finite())
        {
            return Err("adapter.lora.alpha is not a finite number".to_owned());
        }
        if header.tensors.is_empty() {
            return Err("the adapter has no tensors".to_owned());
        }
        match header
            .tensors
            .iter()
            .find(|tensor| tensor.shape[2..] != [1, 1] && !tensor.name.contains("_exps"))
        {
            Some(tensor) => Err(format!("tensor {:?} is not a matrix", tensor.name)),
            None => Ok(()),
        }
    };
    check().map_err(|reason| GgufError::malformed(path, reason))?;
    header.check_tensor_types()
}

/// Checks that a picture encoder can be handed to llama.cpp.
pub fn validate_projector(path: &Path) -> Result<(), GgufError> {
    let header = Header::read(path)?;
    if header.metadata.flag("clip.has_vision_encoder") != Some(true) {
        return Err(GgufError::NotProjector { path: path.into() });
    }
    header.check_tensor_types()
}
