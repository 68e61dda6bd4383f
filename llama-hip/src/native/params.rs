//! How to load a model, and how much memory that would take.

use std::ffi::c_char;
use std::path::Path;
use std::ptr;

use ggml_hip_sys::raw;

use super::context_params::ContextParams;
use super::{BackendDevice, DeviceKind, Failure, Native, c_path, locks};

#[derive(Clone)]
pub(crate) struct ModelParams {
    pub(super) native: Native,
    /// `None` is all of them.
    pub(crate) gpu_layers: Option<usize>,
    /// Lets the CPU copy weights into a faster layout. Such a copy cannot be paged from the file.
    pub(crate) may_repack: bool,
    mmap: Option<bool>,
    has_integrated_gpu: bool,
    /// Ends in null.
    devices: Vec<raw::ggml_backend_dev_t>,
    split: Vec<f32>,
    /// Ends in a null pattern. Fitting moves expert tensors to the CPU through these.
    overrides: Vec<raw::llama_model_tensor_buft_override>,
    /// Metadata in place of the file's. Ends in an empty key.
    metadata: Vec<raw::llama_model_kv_override>,
    /// The connections to the remote ones of `devices`, which so last as long as the model.
    #[cfg(feature = "rpc")]
    pub(crate) peers: Vec<std::sync::Arc<super::Peer>>,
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
            may_repack: true,
            mmap,
            has_integrated_gpu: gpus.iter().any(|gpu| gpu.kind == DeviceKind::IntegratedGpu),
            devices: gpus
                .iter()
                .take(max_devices)
                .map(|gpu| gpu.handle.0)
                .chain([ptr::null_mut()])
                .collect(),
            split,
            overrides: vec![Default::default(); max_overrides + 1],
            metadata: vec![Default::default()],
            #[cfg(feature = "rpc")]
            peers: Vec::new(),
        }
    }

    /// Gives each device that many of the last layers.
    pub(crate) fn assign(&mut self, layers: &[usize]) {
        self.gpu_layers = Some(layers.iter().sum());
        (self.split.iter_mut().zip(layers)).for_each(|(share, &layers)| *share = layers as f32);
    }

    /// Gives these metadata keys those values, whatever the file says.
    pub(crate) fn set_flags(&mut self, flags: &[(&str, bool)]) {
        for &(key, value) in flags {
            let mut entry = raw::llama_model_kv_override {
                tag: raw::LLAMA_KV_OVERRIDE_TYPE_BOOL,
                ..Default::default()
            };
            entry.__bindgen_anon_1.val_bool = value;
            let [room @ .., _terminator] = &mut entry.key;
            (room.iter_mut().zip(key.bytes())).for_each(|(to, byte)| *to = byte as c_char);
            self.metadata.insert(0, entry);
        }
    }

    /// Maps nothing, unless the user has asked for that.
    pub(crate) fn prefer_reading(&mut self) {
        self.mmap.get_or_insert(false);
    }

    /// Whether the weights that stay on the host are mapped from their file.
    pub(crate) fn may_map(&self) -> bool {
        self.mmap.unwrap_or(!self.has_integrated_gpu)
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
            // A table that is read on demand is mapped whatever the `load_mode`.
            lazy_mode: match self.may_map() {
                true => defaults.lazy_mode,
                false => raw::LLAMA_LAZY_MODE_OFF,
            },
            kv_overrides: self.metadata.as_ptr(),
            use_extra_bufts: self.may_repack,
            ..defaults
        }
    }

    /// The bytes that the model and one context would take on each GPU, and then on the host.
    pub(crate) fn measure(
        &self,
        path: &Path,
        context: &ContextParams,
    ) -> Result<Vec<u64>, Failure> {
        let (path, context) = (c_path(path)?, context.to_raw(self.native));
        // llama.cpp counts repacked weights for no device, not even the host.
        let model = raw::llama_model_params {
            use_extra_bufts: false,
            ..self.to_raw()
        };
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

    /// Tries to leave `margins` free on the GPUs, by moving experts and then layers to the CPU.
    pub(crate) fn fit_layers(
        &mut self,
        path: &Path,
        context: &ContextParams,
        margins: &[u64],
    ) -> Result<(), Failure> {
        let _fitting = locks::fitting();
        let (path, mut model, mut context) =
            (c_path(path)?, self.to_raw(), context.to_raw(self.native));
        let mut margins: Vec<_> = margins.iter().map(|&bytes| bytes as usize).collect();
        margins.resize(self.split.len(), 0);
        let (mut split, mut overrides) = (self.split.clone(), self.overrides.clone());
        // SAFETY: every pointer outlives the call, and the three buffers have the sizes that shim.h asks for.
        self.native.check(|shim| unsafe {
            shim.lh_fit(
                path.as_ptr(),
                &mut model,
                &mut context,
                split.as_mut_ptr(),
                overrides.as_mut_ptr(),
                margins.as_mut_ptr(),
                0,
            )
        })?;
        (self.split, self.overrides) = (split, overrides);
        self.gpu_layers = model.n_gpu_layers.try_into().ok();
        Ok(())
    }
}
