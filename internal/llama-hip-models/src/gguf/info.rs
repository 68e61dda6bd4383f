use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::header::Header;
use super::hyperparameters::{GEMMA_ASSISTANT, UNSPECIFIED_POOLING};
use super::metadata::Metadata;
use super::{MetadataValue, ModelDefaults, TensorSummary, split, vocabulary};
use crate::GgufError;

/// By `general.file_type`.
const QUANTIZATIONS: &[&str] = &[
    "F32", "F16", "Q4_0", "Q4_1", "", "", "", "Q8_0", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q3_K_M",
    "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "IQ2_XXS", "IQ2_XS", "Q2_K_S",
    "IQ3_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ3_M", "IQ2_S", "IQ2_M", "IQ4_XS", "IQ1_M",
    "BF16", "", "", "", "TQ1_0", "TQ2_0", "MXFP4", "NVFP4", "Q1_0", "Q2_0", "F8_E4M3",
];

/// What a GGUF file says about its model. Reading it loads no weights and no native library.
///
/// ```no_run
/// # use llama_hip_models as llama_hip;
/// let info = llama_hip::ModelInfo::read("Qwen3-8B-Q4_K_M.gguf")?;
/// println!("{}, {} MB", info.architecture(), info.weight_bytes() / 1_000_000);
/// if let Some(licence) = info.get("general.license") {
///     println!("licence: {licence}");
/// }
/// # Ok::<(), llama_hip::GgufError>(())
/// ```
#[derive(Clone)]
pub struct ModelInfo {
    metadata: Arc<Metadata>,
    architecture: String,
    name: Option<String>,
    chat_template: Option<Arc<str>>,
    parameter_count: u64,
    weight_bytes: u64,
    has_classifier: bool,
    main_tensor_type: u32,
    largest_tensor_bytes: u64,
    tensors: Arc<TensorSummary>,
    defaults: Arc<ModelDefaults>,
}

impl ModelInfo {
    /// Reads the header of a GGUF file, or of every part of a split model given its first.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, GgufError> {
        Self::of(&split::read_all(path.as_ref())?)
    }

    pub(super) fn of(parts: &[Header]) -> Result<Self, GgufError> {
        let Header { path, metadata, .. } = &parts[0];
        let architecture = metadata
            .text("general.architecture")
            .ok_or_else(|| GgufError::malformed(path, "it has no general.architecture"))?;
        let tensors = || parts.iter().flat_map(|part| &part.tensors);
        let mut bytes_by_type = BTreeMap::<_, u64>::new();
        for tensor in tensors() {
            *bytes_by_type.entry(tensor.type_id()).or_default() += tensor.bytes;
        }
        Ok(Self {
            main_tensor_type: (bytes_by_type.into_iter().max_by_key(|&(_, bytes)| bytes))
                .map_or(0, |(id, _)| id),
            largest_tensor_bytes: tensors().map(|tensor| tensor.bytes).max().unwrap_or(0),
            tensors: Arc::new(TensorSummary::of(tensors())),
            defaults: Arc::new(ModelDefaults::read(metadata)),
            architecture: architecture.into(),
            name: metadata.text("general.name").map(Into::into),
            chat_template: metadata.text("tokenizer.chat_template").map(Into::into),
            parameter_count: tensors().map(|tensor| tensor.values).sum(),
            weight_bytes: tensors().map(|tensor| tensor.bytes).sum(),
            has_classifier: tensors()
                .any(|tensor| matches!(&*tensor.name, "cls.weight" | "cls.output.weight")),
            metadata: Arc::clone(metadata),
        })
    }

    /// llama.cpp's name for the model's family, such as `llama` or `qwen3`.
    pub fn architecture(&self) -> &str {
        &self.architecture
    }

    /// The name that the model's publisher gave it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The longest input, in tokens, that the model was made for.
    pub fn context_length(&self) -> Option<u32> {
        self.hyperparameter("context_length")
    }

    /// The number of transformer or recurrent blocks.
    pub fn layer_count(&self) -> Option<u32> {
        self.hyperparameter("block_count")
    }

    /// The width of the model's hidden state.
    pub fn embedding_length(&self) -> Option<u32> {
        self.hyperparameter("embedding_length")
    }

    /// The number of tokens that the model knows.
    pub fn vocabulary_size(&self) -> usize {
        self.metadata.list_len(vocabulary::TOKENS).unwrap_or(0)
    }

    /// The number of values in all tensors.
    pub fn parameter_count(&self) -> u64 {
        self.parameter_count
    }

    /// How its weights are stored, such as `Q4_K_M`, if the file says.
    pub fn quantization(&self) -> Option<&'static str> {
        let Some(MetadataValue::Integer(number)) = self.get("general.file_type") else {
            return None;
        };
        QUANTIZATIONS
            .get(usize::try_from(number).ok()?)
            .copied()
            .filter(|name| !name.is_empty())
    }

    /// The size of all tensors as stored, which is what they take in memory.
    pub fn weight_bytes(&self) -> u64 {
        self.weight_bytes
    }

    /// The model's default chat template, in Jinja.
    pub fn chat_template(&self) -> Option<&str> {
        self.chat_template.as_deref()
    }

    /// The sampling settings, stop strings and system prompt that come with the model.
    pub fn defaults(&self) -> &ModelDefaults {
        &self.defaults
    }

    /// Any metadata value, by its full key, such as `qwen3.attention.head_count`.
    pub fn get(&self, key: &str) -> Option<MetadataValue<'_>> {
        self.metadata.get(key)
    }

    /// Every metadata key, in alphabetical order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.metadata.0.keys().map(String::as_str)
    }

    /// Lays the defaults that came with the model's name over those of its file.
    #[doc(hidden)]
    pub fn add_defaults(&mut self, defaults: ModelDefaults) {
        self.defaults = Arc::new(defaults.over(self.defaults().clone()));
    }

    /// The tokenizer's flags that the file leaves out, where llama.cpp's default would be wrong.
    #[doc(hidden)]
    pub fn implied_flags(&self) -> Vec<(&'static str, bool)> {
        vocabulary::implied_flags(&self.metadata)
    }

    /// ggml's number for the type that holds the most bytes.
    #[doc(hidden)]
    pub fn main_tensor_type(&self) -> u32 {
        self.main_tensor_type
    }

    #[doc(hidden)]
    pub fn largest_tensor_bytes(&self) -> u64 {
        self.largest_tensor_bytes
    }

    #[doc(hidden)]
    pub fn tensors(&self) -> &TensorSummary {
        &self.tensors
    }

    /// The file, and any parts that follow it.
    #[doc(hidden)]
    pub fn parts(&self, first: &Path) -> Vec<PathBuf> {
        let count = match self.get("split.count") {
            Some(MetadataValue::Integer(count)) => count,
            _ => 1,
        };
        let suffix = |part: i128| format!("-{part:05}-of-{count:05}.gguf");
        let name = first.file_name().unwrap_or_default().to_string_lossy();
        let later = name.strip_suffix(&suffix(1)).into_iter().flat_map(|stem| {
            (2..=count).map(move |part| first.with_file_name(format!("{stem}{}", suffix(part))))
        });
        [first.to_owned()].into_iter().chain(later).collect()
    }

    /// Whether it is made to embed or to rerank, and not to generate.
    #[doc(hidden)]
    pub fn is_embedding_model(&self) -> bool {
        let causal = self
            .metadata
            .flag(&format!("{}.attention.causal", self.architecture));
        self.pooling().is_some() || causal == Some(false)
    }

    /// llama.cpp's number for the pooling, if the model names one.
    #[doc(hidden)]
    pub fn pooling(&self) -> Option<u32> {
        self.hyperparameter("pooling_type")
            .filter(|&kind| kind != 0 && kind != UNSPECIFIED_POOLING)
    }

    /// Whether it has a multi-token head, or is one.
    #[doc(hidden)]
    pub fn has_draft_head(&self) -> bool {
        let has_tensors = self.tensors.block_parts.contains("nextn");
        self.hyperparameter("nextn_predict_layers") > Some(0)
            && (has_tensors || self.architecture == GEMMA_ASSISTANT)
    }

    /// Whether it only drafts for another model, from that one's hidden states.
    pub(crate) fn is_draft_head(&self) -> bool {
        [GEMMA_ASSISTANT, "eagle3", "dflash"].contains(&&*self.architecture)
            || self.has_draft_head() && !self.tensors.has_first_block
    }

    /// Whether it has a head that scores a whole text, as a reranker does.
    #[doc(hidden)]
    pub fn has_classifier(&self) -> bool {
        self.has_classifier
    }

    /// How many keys or values a token adds to the cache of the widest layer.
    #[doc(hidden)]
    pub fn cache_width(&self) -> u64 {
        let largest = |key| self.by_layer(key).max();
        let heads = largest("attention.head_count");
        let usual = largest("embedding_length")
            .zip(heads)
            .and_then(|(all, heads)| all.checked_div(heads));
        let [keys, values] =
            ["attention.key_length", "attention.value_length"].map(|key| largest(key).or(usual));
        let cached_heads = largest("attention.head_count_kv").or(heads);
        cached_heads
            .unwrap_or(0)
            .saturating_mul(keys.max(values).unwrap_or(0))
    }

    /// An integer under the architecture's prefix that may be given once, or for each layer.
    #[doc(hidden)]
    pub fn by_layer(&self, key: &str) -> impl Iterator<Item = u64> + use<'_> {
        let values = (self.metadata).integers(&format!("{}.{key}", self.architecture));
        values.filter_map(|value| value.try_into().ok())
    }

    /// An integer under the architecture's prefix, such as `pooling_type`.
    #[doc(hidden)]
    pub fn hyperparameter(&self, key: &str) -> Option<u32> {
        self.metadata
            .integer(&format!("{}.{key}", self.architecture))?
            .try_into()
            .ok()
    }
}

impl fmt::Debug for ModelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelInfo")
            .field("architecture", &self.architecture)
            .field("name", &self.name)
            .field("parameter_count", &self.parameter_count)
            .field("weight_bytes", &self.weight_bytes)
            .finish_non_exhaustive()
    }
}
