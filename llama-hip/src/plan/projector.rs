//! A model's picture encoder, in its plan and as it is loaded.

use std::path::PathBuf;
use std::sync::Arc;

use llama_hip_models::gguf;

use crate::device::{Accelerator, Gpu};
use crate::native::{self, ContextParams, Native, Projector, ProjectorParams};
use crate::{Error, Result};

/// The RAM that keeps encoded pictures for later prompts.
pub(crate) const ENCODED_BYTES: usize = 128 << 20;
/// A large photo's pixels, as they are decoded and scaled.
const PIXEL_BYTES: u64 = 256 << 20;

pub(crate) struct PlannedProjector {
    native: Native,
    pub(crate) path: PathBuf,
    params: ProjectorParams,
    /// Otherwise it only came with the model, which can do without it.
    is_named: bool,
}

impl PlannedProjector {
    /// The `named` one, or else the one that was `found` with the model if that can be used.
    pub(crate) fn choose(
        native: Native,
        named: Option<PathBuf>,
        found: Option<PathBuf>,
        context: ContextParams,
    ) -> Result<Option<Self>> {
        let is_named = named.is_some();
        let plan = |path: PathBuf| {
            gguf::validate_projector(&path)?;
            let planned = Self {
                native,
                params: ProjectorParams::new(native, context)?,
                path,
                is_named,
            };
            planned.needs(&[]).map(|_| planned)
        };
        let planned = named.or(found).map(plan).transpose();
        planned.or_else(|error| go_without(is_named, error))
    }

    /// What it takes on each of `devices`, of which it uses the first local one, and then on the host.
    pub(crate) fn needs(&self, devices: &[Accelerator]) -> Result<Vec<u64>> {
        let own = devices.iter().position(|device| device.gpu.is_some());
        let measured = self
            .params
            .measure(&self.path, own.map(|own| &devices[own].device));
        let [on_gpu, on_host] =
            measured.map_err(|failure| self.native.refusal(&self.path, failure))?;
        let on_devices = (0..devices.len()).map(|place| on_gpu * u64::from(own == Some(place)));
        Ok(on_devices
            .chain([on_host + ENCODED_BYTES as u64 + PIXEL_BYTES])
            .collect())
    }

    pub(crate) fn load(
        &self,
        model: &Arc<native::Model>,
        gpus: &[Gpu],
    ) -> Result<Option<Arc<Projector>>> {
        let gpu = gpus.first().map(Gpu::backend_device);
        match Projector::load(&self.path, model, &self.params, gpu) {
            Ok(projector) => Ok(Some(Arc::new(projector))),
            Err(failure) => go_without(self.is_named, self.native.refusal(&self.path, failure)),
        }
    }
}

fn go_without<T>(is_named: bool, error: Error) -> Result<Option<T>> {
    if is_named {
        return Err(error);
    }
    tracing::warn!(target: "llama_hip", "the model cannot see pictures: {error}");
    Ok(None)
}
