//! A model whose files are on this machine and valid.

use std::path::PathBuf;
use std::sync::Arc;

use llama_hip_models::gguf;

use crate::device::Workload;
use crate::native::Native;
use crate::os_path::OsPath;
use crate::weights::Files;
use crate::{Error, ModelInfo, ModelOptions, Result, Source};

pub(super) struct Fetched {
    pub(super) path: PathBuf,
    pub(super) info: ModelInfo,
    pub(super) files: Arc<Files>,
    /// The one that came with it.
    pub(super) projector: Option<PathBuf>,
}

impl Fetched {
    pub(super) fn new(source: &Source, options: &ModelOptions) -> Result<Self> {
        let wants_projector =
            cfg!(feature = "pictures") && !options.skips_projector && options.projector.is_none();
        let (path, projector) = locate(source, wants_projector, options)?;
        let info = gguf::validate(&path)?;
        for (OsPath(adapter), _) in &options.adapters {
            gguf::validate_adapter(adapter)?;
        }
        Ok(Self {
            files: Arc::new(Files::new(&path, &info)),
            path,
            info,
            projector,
        })
    }

    pub(super) fn workload(&self, native: Native, options: &ModelOptions) -> Workload {
        Workload::of(&self.info, options.kv_cache, options.flash_attention)
            .timed(&self.info, options.thread_count(native))
    }
}

/// Fetches its files, and gives the model's and any projector's.
pub(super) fn locate(
    source: &Source,
    wants_projector: bool,
    options: &ModelOptions,
) -> Result<(PathBuf, Option<PathBuf>)> {
    let located = (source.0).locate(wants_projector, &mut |progress| options.report(progress));
    located.map_err(|error| match options.cancel.is_cancelled() {
        true => Error::Cancelled,
        false => error.into(),
    })
}
