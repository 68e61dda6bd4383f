//! How to load a model, and how much memory that would take.

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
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

/// Where a model's multi-token head is.
#[derive(Clone, Debug)]
pub(crate) enum DraftHead {
    BuiltIn,
    File { path: PathBuf, architecture: String },
}

#[derive(Clone)]
pub(crate) struct ModelParams {
    pub(super) native: Native,
    /// `None` leaves any in the file.
    pub(crate) head: Option<DraftHead>,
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
    /// The model's architecture, and the size of its vocabulary.
    for_measuring: Option<(String, usize)>,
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
            head: None,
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
            for_measuring: None,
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
        self.for_measuring = Some((architecture.into(), size));
    }

    /// For the file of its draft head, which goes where the hidden states come from: with the last layer.
    pub(super) fn for_head(&self) -> Self {
        Self {
            head: Some(DraftHead::BuiltIn),
            gpu_layers: -1,
            // Nothing watches that file, and a mapped one that is overwritten ends the process.
            mmap: Some(false),
            devices: self.devices[self.devices.len().saturating_sub(2)..].to_vec(),
            split: vec![1.0; self.split.len()],
            ..self.clone()
        }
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
            load_mtp: matches!(self.head, Some(DraftHead::BuiltIn)),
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
        (self.measure_with(&self.blank_vocabulary(), path, context))
            .or_else(|_| self.measure_with(&[], path, context))
    }

    fn blank_vocabulary(&self) -> Vec<raw::llama_model_kv_override> {
        let Some((architecture, size)) = &self.for_measuring else {
            return Vec::new();
        };
        let mut kind = overriding("tokenizer.ggml.model", raw::LLAMA_KV_OVERRIDE_TYPE_STR);
        kind.__bindgen_anon_1.val_str = terminated("none");
        let count = |architecture: &str| {
            let key = format!("{architecture}.vocab_size");
            let mut count = overriding(&key, raw::LLAMA_KV_OVERRIDE_TYPE_INT);
            count.__bindgen_anon_1.val_i64 = *size as i64;
            count
        };
        let of_head = self
            .head_file()
            .map(|(_, architecture)| count(architecture));
        [kind, count(architecture)]
            .into_iter()
            .chain(of_head)
            .collect()
    }

    fn head_file(&self) -> Option<(&Path, &str)> {
        match self.head.as_ref()? {
            DraftHead::BuiltIn => None,
            DraftHead::File { path, architecture } => Some((path, architecture)),
        }
    }

    fn measure_with(
        &self,
        added: &[raw::llama_model_kv_override],
        path: &Path,
        context: &ContextParams,
    ) -> Result<Measurement, Failure> {
        let metadata = [added, &self.metadata].concat();
        // llama.cpp counts repacked weights for no device, not even the host.
        let unpacked = |params: &Self| raw::llama_model_params {
            use_extra_bufts: false,
            kv_overrides: metadata.as_ptr(),
            ..params.to_raw()
        };
        let (path, head_params) = (c_path(path)?, self.for_head());
        let head_path = self.head_file().map(|(path, _)| c_path(path)).transpose()?;
        let head = raw::lh_head {
            path: head_path.as_ref().map_or(ptr::null(), |it| it.as_ptr()),
            model: &unpacked(&head_params),
            context: &context.for_head().to_raw(self.native),
        };
        let mut bytes = vec![raw::lh_memory::default(); self.devices.len()];
        // SAFETY: every pointer outlives the call, and the shim checks the count.
        self.native.check(|shim| unsafe {
            shim.lh_measure(
                path.as_ptr(),
                &unpacked(self),
                &context.to_raw(self.native),
                self.head.as_ref().map_or(ptr::null(), |_| &head),
                bytes.as_mut_ptr(),
                bytes.len(),
            )
        })?;
        let heads = u64::from(context.speculation().has_head);
        let total = |it: &raw::lh_memory| it.weights + it.context + heads * it.head;
        Ok(Measurement {
            weights: bytes.iter().map(|it| it.weights).collect(),
            total: bytes.iter().map(total).collect(),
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
