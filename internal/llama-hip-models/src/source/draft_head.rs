//! Files that hold only a draft head.

use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;

use super::choice::names_a_head;
use super::companion::{self, Companion};
use crate::ModelInfo;

/// The one that came with the model in this file.
pub fn draft_head_of(model: &Path) -> Option<PathBuf> {
    #[cfg(feature = "hub")]
    if let Some(head) = super::hub::companion_of(Companion::DraftHead, model) {
        return Some(head);
    }
    companion::beside(Companion::DraftHead, model)
}

/// By its header or, if that is damaged, by its name.
pub fn is_draft_head(path: &Path) -> bool {
    match ModelInfo::read(path) {
        Ok(info) => info.is_draft_head(),
        Err(_) => path.is_file() && names_a_head(&file_name(path)),
    }
}
