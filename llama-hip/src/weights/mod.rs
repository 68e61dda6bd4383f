//! A model's weights, and where they came from.

mod files;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::files::Files;
use crate::{ModelInfo, Placement, native};

pub(crate) struct Weights {
    pub(crate) native: Arc<native::Model>,
    pub(crate) projector: Option<Arc<native::Projector>>,
    /// What a draft head multiplies a token with, as a share of what the model does.
    pub(crate) head_share: Option<f32>,
    pub(crate) path: PathBuf,
    pub(crate) info: ModelInfo,
    pub(crate) placement: Placement,
    /// Equal only between loads that compute the same cache from the same tokens.
    pub(crate) identity: String,
    /// With LongRoPE, the largest context that has the short factors.
    pub(crate) short_context: Option<usize>,
}
