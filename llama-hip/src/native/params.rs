//! How to load a model, and how much memory that would take.

use std::ffi::{CString, c_char};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use ggml_hip_sys::raw;
use llama_hip_models::gguf::EXPERTS_PATTERN;

use super::context_params::ContextParams;
use super::{BackendDevice, DeviceKind, Failure, Native, c_path};

/// Bytes on each device, and then on the host.
#[derive(Clone)]
pub(crate) struct Measurement {
    pub(crate) weights: Vec<u64>,
    /// With one context.
    pub(crate) total: Vec<u64>,
}

#[derive(Clone)]
pub(crate) struct ModelParams {
    pub(super) native: Native,
    /// Negative for all of them.
    gpu_layers: i32,
    /// Lets the CPU copy weights into a faster layout. Such a copy cannot be paged from the file.
    pub(crate) may_repack: bool,
    mmap: Option<bool>,
    has_integrated_gpu: bool,
    may_pin: bool,
    /// Ends in null.
    devices: Vec<raw::ggml_backend_dev_t>,
    split: Vec<f32>,
    /// Ends in a null pattern.
    overrides: [raw::llama_model_tensor_buft_override; 2],
    /// What `overrides` points to.
    pattern: Option<Arc<CString>>,
    /// Metadata in place of the file's. Ends in an empty key.
    metadata: Vec<raw::llama_model_kv_override>,
    for_measuring: Vec<raw::llama_model_kv_override>,
    /// The connections to the remote ones of `devices`, which so last as long as the model.
    #[cfg(feature = "rpc")]
    pub(crate) peers: Vec<Arc<super::Peer>>,
}

// SAFETY: the pointers are to devices and buffer types, which are never freed, and to its own pattern.
unsafe impl Send for ModelParams {}
// SAFETY: as for `Send`.
unsafe impl Sync for ModelParams {}

impl ModelParams {
    pub(crate) fn new(native: Native, gpus: &[BackendDevice], mmap: Option<bool>) -> Self {
        // SAFETY: it returns a constant.
        let max_devices = unsafe { native.llama().llama_max_devices() };
        Self {
            native,
            gpu_layers: -1,
            may_repack: true,
            mmap,
            has_integrated_gpu: gpus.iter().any(|gpu| gpu.kind == DeviceKind::IntegratedGpu),
            may_pin: true,
            devices: gpus
                .iter()
                .take(max_devices)
                .map(|gpu| gpu.handle.0)
                .chain([ptr::null_mut()])
                .collect(),
            split: vec![0.0; max_devices],
            overrides: Default::default(),
            pattern: None,
            metadata: vec![Default::default()],
            for_measuring: Vec::new(),
            #[cfg(feature = "rpc")]
            peers: Vec::new(),
        }
    }

    /// Gives each device that many of the last of a model's `layers`.
    pub(crate) fn assign(&mut self, shares: &[usize], layers: usize) {
        let placed: usize = shares.iter().sum();
        self.gpu_layers = (placed.try_into().ok())
            .filter(|_| placed < layers)
            .unwrap_or(-1);
        (self.split.iter_mut().zip(shares)).for_each(|(to, &share)| *to = share as f32);
    }

    /// Leaves the experts of the first `blocks` on the CPU, wherever the rest of those goes.
    pub(crate) fn keep_experts(&mut self, blocks: usize) {
        let numbers = Vec::from_iter((0..blocks).map(|block| block.to_string()));
        let pattern = format!(r"^blk\.({})\.{EXPERTS_PATTERN}", numbers.join("|"));
        self.pattern = CString::new(pattern)
            .ok()
            .filter(|_| blocks > 0)
            .map(Arc::new);
        self.overrides[0] = raw::llama_model_tensor_buft_override {
            pattern: self.pattern.as_ref().map_or(ptr::null(), |it| it.as_ptr()),
            // SAFETY: takes no arguments.
            buft: self
                .native
                .call(|shim| unsafe { shim.lh_cpu_buffer_type() }),
        };
    }

    /// Keeps the CPU's weights out of the memory that a GPU's driver pins.
    pub(crate) fn forbid_pinning(&mut self) {
        // The repacked layouts would take its place, and a GPU cannot borrow those for a prompt.
        (self.may_pin, self.may_repack) = (false, false);
    }

    /// Gives these metadata keys those values, whatever the file says.
    pub(crate) fn set_flags(&mut self, flags: &[(&str, bool)]) {
        for &(key, value) in flags {
            let mut entry = overriding(key, raw::LLAMA_KV_OVERRIDE_TYPE_BOOL);
            entry.__bindgen_anon_1.val_bool = value;
            self.metadata.insert(0, entry);
        }
    }

    /// Has [`measure`](Self::measure) take the vocabulary for so many blanks, since building it is most of the work.
    pub(crate) fn measure_without_vocabulary(&mut self, architecture: &str, size: usize) {
        let mut kind = overriding("tokenizer.ggml.model", raw::LLAMA_KV_OVERRIDE_TYPE_STR);
        kind.__bindgen_anon_1.val_str = terminated("none");
        let mut count = overriding(
            &format!("{architecture}.vocab_size"),
            raw::LLAMA_KV_OVERRIDE_TYPE_INT,
        );
        count.__bindgen_anon_1.val_i64 = size as i64;
        self.for_measuring = vec![kind, count];
    }

    /// Maps nothing, unless the user has asked for that.
    pub(crate) fn prefer_reading(&mut self) {
        self.mmap.get_or_insert(false);
    }

    /// Maps the file, unless the user has ruled that out.
    pub(crate) fn prefer_mapping(&mut self) {
        self.mmap.get_or_insert(true);
    }

    /// Whether the weights that stay on the host are mapped from their file.
    pub(crate) fn may_map(&self) -> bool {
        self.mmap.unwrap_or(!self.has_integrated_gpu)
    }

    /// The result points into `self`.
    pub(super) fn to_raw(&self) -> raw::llama_model_params {
        // SAFETY: takes no arguments.
        let defaults = unsafe { self.native.llama().llama_model_default_params() };
        raw::llama_model_params {
            devices: self.devices.as_ptr().cast_mut(),
            tensor_split: self.split.as_ptr(),
            tensor_buft_overrides: self.overrides.as_ptr(),
            n_gpu_layers: self.gpu_layers,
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
            no_host: !self.may_pin,
            ..defaults
        }
    }

    /// What the model and one context would take.
    pub(crate) fn measure(
        &self,
        path: &Path,
        context: &ContextParams,
    ) -> Result<Measurement, Failure> {
        // A few architectures have tensors that go by another size than the vocabulary's.
        (self.measure_with(&self.for_measuring, path, context))
            .or_else(|_| self.measure_with(&[], path, context))
    }

    fn measure_with(
        &self,
        added: &[raw::llama_model_kv_override],
        path: &Path,
        context: &ContextParams,
    ) -> Result<Measurement, Failure> {
        let (path, context) = (c_path(path)?, context.to_raw(self.native));
        let metadata = [added, &self.metadata].concat();
        // llama.cpp counts repacked weights for no device, not even the host.
        let model = raw::llama_model_params {
            use_extra_bufts: false,
            kv_overrides: metadata.as_ptr(),
            ..self.to_raw()
        };
        let mut bytes = vec![raw::lh_memory::default(); self.devices.len()];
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
        Ok(Measurement {
            weights: bytes.iter().map(|it| it.weights).collect(),
            total: bytes.iter().map(|it| it.weights + it.context).collect(),
        })
    }
}

fn overriding(key: &str, tag: raw::llama_model_kv_override_type) -> raw::llama_model_kv_override {
    raw::llama_model_kv_override {
        tag,
        key: terminated(key),
        ..Default::default()
    }
}

fn terminated<const N: usize>(text: &str) -> [c_char; N] {
    let mut bytes = text.bytes().take(N - 1);
    std::array::from_fn(|_| bytes.next().unwrap_or(0) as c_char)
}
