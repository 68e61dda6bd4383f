//! `config.json`, with the defaults that transformers gives its absent keys.

use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::folder::{Folder, read_json};
use super::metadata::Metadata;
use super::neutral::{self, Neutral};
use super::rope::{Rope, RopeSettings};
use crate::SourceError;

const FILE: &str = "config.json";

/// Of the language model, beside those that [`Saved`] names.
const MODEL: &Neutral = &[
    ("is_causal", &["true"]),
    ("partial_rotary_factor", &["1"]),
    (
        "transformers_weights",
        &["model.safetensors", "model.safetensors.index.json"],
    ),
    ("use_bidirectional_attention", &["false"]),
];
const ROPE: &Neutral = &[("partial_rotary_factor", &["1"]), ("truncate", &["true"])];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Architecture {
    Llama,
    Qwen2,
    Qwen3,
    Bert,
}

impl Architecture {
    /// The same in transformers and llama.cpp.
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::Qwen2 => "qwen2",
            Self::Qwen3 => "qwen3",
            Self::Bert => "bert",
        }
    }
}

/// Read alone first, because other architectures name the rest differently.
#[derive(Deserialize)]
struct Identity {
    model_type: String,
    architectures: Option<Vec<String>>,
}

/// A model that sees, around the language model's own configuration.
#[derive(Deserialize)]
struct Seeing {
    text_config: Map<String, Value>,
    tie_word_embeddings: Option<bool>,
}

/// What the class has beside its body.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Addition {
    Nothing,
    Classifier,
    PictureEncoder,
}

#[derive(Deserialize)]
struct Saved {
    vocab_size: NonZeroU32,
    hidden_size: NonZeroU32,
    intermediate_size: NonZeroU32,
    num_hidden_layers: NonZeroU32,
    num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<NonZeroU32>,
    max_position_embeddings: NonZeroU32,
    type_vocab_size: Option<NonZeroU32>,
    #[serde(default)]
    pad_token_id: Value,
    id2label: Option<Map<String, Value>>,
    rms_norm_eps: Option<f32>,
    layer_norm_eps: Option<f32>,
    hidden_act: Option<String>,
    position_embedding_type: Option<String>,
    tie_word_embeddings: Option<bool>,
    use_sliding_window: Option<bool>,
    is_decoder: Option<bool>,
    quantization_config: Option<Value>,
    rope_theta: Option<f32>,
    rope_scaling: Option<RopeSettings>,
    rope_parameters: Option<RopeSettings>,
    #[serde(default)]
    bos_token_id: Value,
    #[serde(default)]
    eos_token_id: Value,
}

pub(super) struct Config {
    pub architecture: Architecture,
    pub addition: Addition,
    pub vocabulary_size: u32,
    pub width: u32,
    pub feed_forward: u32,
    pub layers: u32,
    pub heads: u32,
    pub kv_heads: u32,
    pub head_width: u32,
    pub positions: u32,
    /// RoBERTa counts them from after its padding token's id.
    pub first_position: u32,
    pub token_types: u32,
    pub has_tied_output: bool,
    pub rope: Rope,
    /// An id, a list of ids, or null.
    pub bos: Value,
    pub eos: Value,
    epsilon: f32,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, SourceError> {
        let identity: Identity = read_json(path)?;
        let (architecture, addition) = identity.classify()?;
        let saved: Saved = match addition {
            Addition::PictureEncoder => (read_json::<Seeing>(path)?.language_model())
                .map_err(|error| SourceError::damaged(path, error))?,
            Addition::Nothing | Addition::Classifier => read_json(path)?,
        };
        saved.check_supported(architecture, addition)?;
        let first_position = match &*identity.model_type {
            "xlm-roberta" => saved.pad_token_id.as_u64().unwrap_or(1).saturating_add(1),
            _ => 0,
        };
        let first_position = (first_position.try_into().ok())
            .filter(|&first| first < saved.max_position_embeddings.get())
            .ok_or_else(|| SourceError::damaged(path, "it has no position past pad_token_id"))?;
        let is_bert = architecture == Architecture::Bert;
        let (width, heads) = (saved.hidden_size.get(), saved.num_attention_heads.get());
        let default_head_width = if architecture == Architecture::Qwen3 {
            128
        } else {
            width / heads
        };
        let head_width = saved.head_dim.map_or(default_head_width, NonZeroU32::get);
        if head_width == 0 || !(is_bert || head_width.is_multiple_of(2)) {
            return Err(SourceError::damaged(
                path,
                format!("an attention head cannot have width {head_width}"),
            ));
        }
        // llama.cpp's graphs for these two take the one product for the other.
        if matches!(architecture, Architecture::Qwen2 | Architecture::Bert)
            && heads.checked_mul(head_width) != Some(width)
        {
            return Err(SourceError::unsupported(format!(
                "a width of {width} with {heads} heads of {head_width}"
            )));
        }
        Ok(Self {
            architecture,
            addition,
            vocabulary_size: saved.vocab_size.get(),
            width,
            feed_forward: saved.intermediate_size.get(),
            layers: saved.num_hidden_layers.get(),
            heads,
            kv_heads: saved.num_key_value_heads.map_or(heads, NonZeroU32::get),
            head_width,
            positions: saved.max_position_embeddings.get() - first_position,
            first_position,
            token_types: saved.type_vocab_size.map_or(2, NonZeroU32::get),
            has_tied_output: saved.tie_word_embeddings.unwrap_or(false),
            rope: Rope::new(
                saved.rope_theta,
                saved.rope_scaling.or(saved.rope_parameters),
                path,
            )?,
            bos: saved.bos_token_id,
            eos: saved.eos_token_id,
            epsilon: if is_bert {
                saved.layer_norm_eps.unwrap_or(1e-12)
            } else {
                saved.rms_norm_eps.unwrap_or(1e-6)
            },
        })
    }

    /// Refuses the settings that change the results, and none of the tensors.
    pub fn check_behaviour(&self, folder: Folder<'_>) -> Result<(), SourceError> {
        if folder.path("adapter_config.json").exists() {
            let what = "importing a model with an adapter (adapter_config.json)";
            return Err(SourceError::unsupported(what));
        }
        let whole = folder.json(FILE)?;
        let mut own_code = whole["auto_map"].as_object().into_iter().flatten();
        if own_code.any(|(class, _)| class.starts_with("AutoModel")) {
            return Err(neutral::refusal(FILE, "auto_map", &whole["auto_map"]));
        }
        let model = match self.addition {
            Addition::PictureEncoder => &whole["text_config"],
            Addition::Nothing | Addition::Classifier => &whole,
        };
        if self.architecture == Architecture::Bert {
            return Ok(());
        }
        let kind = model["model_type"].as_str();
        if kind.is_some_and(|kind| kind != self.architecture.name()) {
            return Err(neutral::refusal(
                FILE,
                "text_config.model_type",
                &model["model_type"],
            ));
        }
        neutral::require(FILE, model, MODEL)?;
        let mut layers = model["layer_types"].as_array().into_iter().flatten();
        if let Some(layer) = layers.find(|&layer| layer != "full_attention") {
            return Err(neutral::refusal(FILE, "layer_types", layer));
        }
        const ORIGINAL: &str = "original_max_position_embeddings";
        for rope in [&model["rope_scaling"], &model["rope_parameters"]] {
            neutral::require(FILE, rope, ROPE)?;
            // transformers prefers this one to the rope's own.
            let is_stretched = rope["factor"].is_number();
            if is_stretched && !model[ORIGINAL].is_null() && model[ORIGINAL] != rope[ORIGINAL] {
                return Err(neutral::refusal(FILE, ORIGINAL, &model[ORIGINAL]));
            }
        }
        Ok(())
    }

    pub fn describe(&self, window: u32, metadata: &mut Metadata) {
        metadata.set_own("context_length", window);
        metadata.set_own("embedding_length", self.width);
        metadata.set_own("feed_forward_length", self.feed_forward);
        metadata.set_own("block_count", self.layers);
        metadata.set_own("attention.head_count", self.heads);
        metadata.set_own("attention.head_count_kv", self.kv_heads);
        if self.architecture == Architecture::Bert {
            metadata.set_own("attention.layer_norm_epsilon", self.epsilon);
            metadata.set_own("attention.causal", false);
            metadata.set("tokenizer.ggml.token_type_count", self.token_types);
        } else {
            metadata.set_own("attention.layer_norm_rms_epsilon", self.epsilon);
            metadata.set_own("attention.key_length", self.head_width);
            metadata.set_own("attention.value_length", self.head_width);
            self.rope.describe(self.positions, metadata);
        }
    }
}

impl Identity {
    fn classify(&self) -> Result<(Architecture, Addition), SourceError> {
        let class = self.architectures.iter().flatten().next();
        let has = |heads: &[&str]| {
            class.is_none_or(|class| heads.iter().any(|head| class.ends_with(head)))
        };
        let is_plain = has(&["Model", "ForCausalLM", "ForMaskedLM", "ForPreTraining"]);
        Ok(match &*self.model_type {
            "llama" if is_plain => (Architecture::Llama, Addition::Nothing),
            "qwen2" if is_plain => (Architecture::Qwen2, Addition::Nothing),
            "qwen3" if is_plain => (Architecture::Qwen3, Addition::Nothing),
            "bert" | "xlm-roberta" if is_plain => (Architecture::Bert, Addition::Nothing),
            "bert" | "xlm-roberta" if has(&["ForSequenceClassification"]) => {
                (Architecture::Bert, Addition::Classifier)
            }
            "idefics3" | "smolvlm" if has(&["ForConditionalGeneration"]) => {
                (Architecture::Llama, Addition::PictureEncoder)
            }
            other => {
                let class = class.map_or(String::new(), |class| {
                    format!(" ({})", class.escape_debug())
                });
                let what = format!("importing the architecture {other:?}{class}");
                return Err(SourceError::unsupported(what));
            }
        })
    }
}

impl Seeing {
    /// transformers leaves out what a Llama has by default.
    fn language_model(mut self) -> serde_json::Result<Saved> {
        for (key, value) in [
            ("hidden_size", 4096),
            ("intermediate_size", 11_008),
            ("num_hidden_layers", 32),
            ("num_attention_heads", 32),
            ("max_position_embeddings", 2048),
        ] {
            self.text_config.entry(key).or_insert(value.into());
        }
        Ok(Saved {
            tie_word_embeddings: self.tie_word_embeddings,
            ..serde_json::from_value(self.text_config.into())?
        })
    }
}

impl Saved {
    fn check_supported(
        &self,
        architecture: Architecture,
        addition: Addition,
    ) -> Result<(), SourceError> {
        let activations: &[_] = match architecture {
            Architecture::Bert => &["gelu", "gelu_new", "gelu_pytorch_tanh"],
            _ => &["silu", "swish"],
        };
        let what = if self.quantization_config.is_some() {
            "weights that are already quantised (quantization_config)".to_owned()
        } else if let Some(other) = self
            .hidden_act
            .as_deref()
            .filter(|name| !activations.contains(name))
        {
            format!("the activation {other:?}")
        } else if let Some(other) = self
            .position_embedding_type
            .as_deref()
            .filter(|&kind| kind != "absolute")
        {
            format!("the position embedding {other:?}")
        } else if self.use_sliding_window == Some(true) {
            "use_sliding_window".to_owned()
        } else if architecture == Architecture::Bert && self.is_decoder == Some(true) {
            "is_decoder".to_owned()
        } else if let labels = self.id2label.as_ref().map_or(2, Map::len)
            && addition == Addition::Classifier
            && labels != 1
        {
            format!("{labels} labels (a ForSequenceClassification model reranks with one)")
        } else {
            return Ok(());
        };
        Err(SourceError::unsupported(format!(
            "importing a {} model with {what}",
            architecture.name()
        )))
    }
}
