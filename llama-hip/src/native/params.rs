//! How to load a model, and how much memory that would take.

use std::path::Path;
use std::ptr;

use ggml_hip_sys::raw;

use super::context_params::{ContextParams, saturate};
use super::{BackendDevice, Failure, Native, c_path, locks};

pub(crate) struct ModelParams {
    pub(super) native: Native,
    /// `None` is all of them.
    pub(crate) gpu_layers: Option<usize>,
    mmap: Option<bool>,
    /// Ends in null.
    devices: Vec<raw::ggml_backend_dev_t>,
    split: Vec<f32>,
    /// Ends in a null pattern. Fitting moves expert tensors to the CPU through these.
    overrides: Vec<raw::llama_model_tensor_buft_override>,
}

// SAFETY: the pointers are to devices, buffer types and patterns, which are immutable and never freed.
unsafe impl Send for ModelParams {}
// SAFETY: as for `Send`.
unsafe impl Sync for ModelParams {}

impl ModelParams {
    /// `split` has a share for each of `gpus`, or is empty.
    pub(crate) fn new(
        native: Native,
        gpus: &[BackendDevice],
        split: &[f32],
        mmap: Option<bool>,
    ) -> Self {
        let llama = native.llama();
        // SAFETY: both return constants.
        let (max_devices, max_overrides) = unsafe {
            (
                llama.llama_max_devices(),
                llama.llama_max_tensor_buft_overrides(),
            )
        };
        let mut split = split.to_vec();
        split.resize(max_devices, 0.0);
        Self {
            native,
            gpu_layers: None,
            mmap,
            devices: gpus
                .iter()
                .take(max_devices)
                .map(|gpu| gpu.handle.0)
                .chain([ptr::null_mut()])
                .collect(),
            split,
            overrides: vec![Default::default(); max_overrides + 1],
        }
    }

    /// Whether fitting left some tensors of the GPU's layers on the CPU.
    pub(crate) fn has_overrides(&self) -> bool {
        !self.overrides[0].pattern.is_null()
    }

    /// The result points into `self`.
    pub(super) fn to_raw(&self) -> raw::llama_model_params {
        // SAFETY: takes no arguments.
        let defaults = unsafe { self.native.llama().llama_model_default_params() };
        raw::llama_model_params {
            devices: self.devices.as_ptr().cast_mut(),
            tensor_split: self.split.as_ptr(),
            tensor_buft_overrides: self.overrides.as_ptr(),
            n_gpu_layers: self
                .gpu_layers
                .map_or(-1, |layers| layers.try_into().unwrap_or(i32::MAX)),
            load_mode: match self.mmap {
                None => raw::LLAMA_LOAD_MODE_AUTO,
                Some(true) => raw::LLAMA_LOAD_MODE_MMAP,
                Some(false) => raw::LLAMA_LOAD_MODE_NONE,
            },
            ..defaults
        }
    }

    /// The bytes that the model and one context would take on each GPU, and then on the host.
    pub(crate) fn measure(
        &self,
        path: &Path,
        context: &ContextParams,
    ) -> Result<Vec<u64>, Failure> {
        let (path, model, context) = (c_path(path)?, self.to_raw(), context.to_raw(self.native));
        let mut bytes = vec![0; self.devices.len()];
        // SAFETY: every pointer outlives the call, and the shim checks the count.
        self.native.check(|shim| unsafe {
            shim.lh_measure(
                path.as_ptr(),
                &model,
                &context,
                bytes.as_mut_ptr(),
                bytes.len(),
            )
        })?;
        Ok(bytes)
    }

    /// Tries to leave `margins` free on the GPUs (or on the host, with none): first by lowering the
    /// context as far as `min_cells`, if given, then by lowering `gpu_layers`, if unset.
    pub(crate) fn fit(
        &mut self,
        path: &Path,
        context: &mut ContextParams,
        margins: &[u64],
        min_cells: Option<usize>,
    ) -> Result<(), Failure> {
        let _fitting = locks::fitting();
        let (path, mut model, mut fitted) =
            (c_path(path)?, self.to_raw(), context.to_raw(self.native));
        if min_cells.is_some() {
            fitted.n_ctx = 0;
        }
        let mut margins: Vec<_> = margins.iter().map(|&bytes| bytes as usize).collect();
        margins.resize(self.split.len(), 0);
        let (mut split, mut overrides) = (self.split.clone(), self.overrides.clone());
        let min_cells = saturate(min_cells.unwrap_or(0));
        // SAFETY: every pointer outlives the call, and the three buffers have the sizes that shim.h asks for.
        self.native.check(|shim| unsafe {
            shim.lh_fit(
                path.as_ptr(),
                &mut model,
                &mut fitted,
                split.as_mut_ptr(),
                overrides.as_mut_ptr(),
                margins.as_mut_ptr(),
                min_cells,
            )
        })?;
        (self.split, self.overrides) = (split, overrides);
        self.gpu_layers = model.n_gpu_layers.try_into().ok();
        if fitted.n_ctx != 0 {
            context.cells = context.cells.min(fitted.n_ctx as usize);
        }
        Ok(())
    }
}
