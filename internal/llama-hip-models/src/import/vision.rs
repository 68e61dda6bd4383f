//! The picture encoder of an Idefics3 model, such as SmolVLM, which becomes a GGUF of its own.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::Value;

use super::folder::{Folder, read_json};
use super::format::Float;
use super::metadata::Metadata;
use super::neutral::{self, Neutral};
use super::tensors::Tensors;
use crate::SourceError;

/// With the defaults that transformers gives absent keys.
#[derive(Deserialize)]
#[serde(default)]
struct Tower {
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    image_size: u32,
    patch_size: u32,
    layer_norm_eps: f32,
    hidden_act: String,
}

impl Default for Tower {
    fn default() -> Self {
        Self {
            hidden_size: 1152,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 16,
            image_size: 224,
            patch_size: 32,
            layer_norm_eps: 1e-6,
            hidden_act: "gelu_pytorch_tanh".into(),
        }
    }
}

#[derive(Deserialize)]
struct Saved {
    vision_config: Tower,
    scale_factor: Option<NonZeroU32>,
}

/// The steps of transformers' image processor that llama.cpp always takes. 1 is Lanczos.
const STEPS: &Neutral = &[
    ("do_image_splitting", &["true"]),
    ("do_resize", &["true"]),
    ("resample", &["1"]),
];

/// With the defaults that transformers gives absent keys.
#[derive(Deserialize)]
#[serde(default)]
struct Preprocessor {
    do_normalize: bool,
    do_rescale: bool,
    rescale_factor: f32,
    image_mean: Channels,
    image_std: Channels,
    size: Size,
    /// Of a tile.
    max_image_size: Size,
}

impl Default for Preprocessor {
    fn default() -> Self {
        let size = |longest_edge| Size { longest_edge };
        Self {
            do_normalize: true,
            do_rescale: true,
            rescale_factor: 1.0 / 255.0,
            image_mean: Channels::All(0.5),
            image_std: Channels::All(0.5),
            size: size(4 * 364),
            max_image_size: size(364),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Channels {
    All(f32),
    Each([f32; 3]),
}

#[derive(Deserialize)]
struct Size {
    longest_edge: u32,
}

impl Preprocessor {
    /// The mean and the deviation that have the same effect on llama.cpp's pixels, which run from 0 to 1.
    fn normalization(&self) -> [[f32; 3]; 2] {
        let range = if self.do_rescale {
            self.rescale_factor * 255.0
        } else {
            255.0
        };
        let stated = match self.do_normalize {
            true => [self.image_mean, self.image_std],
            false => [Channels::All(0.0), Channels::All(1.0)],
        };
        stated.map(|channels| match channels {
            Channels::All(value) => [value / range; 3],
            Channels::Each(values) => values.map(|value| value / range),
        })
    }
}

pub(super) struct Vision {
    tower: Tower,
    /// So many patches a side become one cell.
    merged: u32,
    preprocessor: Preprocessor,
    /// The same as it was saved, and the file that it is in.
    saved: (Value, &'static str),
}

impl Vision {
    pub fn read(folder: Folder<'_>) -> Result<Self, SourceError> {
        let path = folder.path("config.json");
        let Saved {
            vision_config: tower,
            scale_factor,
        } = read_json(&path)?;
        let merged = scale_factor.map_or(2, NonZeroU32::get);
        if !tower.hidden_act.starts_with("gelu") {
            let what = format!(
                "importing a picture encoder with the activation {:?}",
                tower.hidden_act
            );
            return Err(SourceError::unsupported(what));
        }
        let patches = tower.image_size.checked_div(tower.patch_size).unwrap_or(0);
        let has_heads =
            tower.hidden_size > 0 && tower.hidden_size.is_multiple_of(tower.num_attention_heads);
        if patches == 0 || !patches.is_multiple_of(merged) || !has_heads {
            return Err(SourceError::damaged(
                &path,
                "its picture encoder's sizes do not divide",
            ));
        }
        // transformers 5 saves it inside the processor's file.
        let (joint, own) = ("processor_config.json", "preprocessor_config.json");
        let saved = match folder.json(joint)?.get("image_processor") {
            Some(settings) => (settings.clone(), joint),
            None => (read_json(&folder.path(own))?, own),
        };
        let preprocessor = Preprocessor::deserialize(&saved.0)
            .map_err(|error| SourceError::damaged(&folder.path(saved.1), error))?;
        Ok(Self {
            tower,
            merged,
            preprocessor,
            saved,
        })
    }

    /// Refuses a processor that cuts or scales pictures otherwise than llama.cpp.
    pub fn check_behaviour(&self) -> Result<(), SourceError> {
        let (settings, file) = &self.saved;
        let tile = self.preprocessor.max_image_size.longest_edge;
        if tile != self.tower.image_size {
            return Err(neutral::refusal(file, "max_image_size", &tile.into()));
        }
        neutral::require(file, settings, STEPS)
    }

    /// `text_width` is the language model's.
    pub fn describe(&self, title: &str, text_width: u32) -> Metadata {
        let (tower, preprocessor) = (&self.tower, &self.preprocessor);
        let mut metadata = Metadata::new("clip");
        metadata.set("general.name", title);
        metadata.set("general.type", "mmproj");
        metadata.set_own("has_vision_encoder", true);
        metadata.set_own("projector_type", "idefics3");
        metadata.set_own("use_gelu", true);
        for (key, value) in [
            ("embedding_length", tower.hidden_size),
            ("feed_forward_length", tower.intermediate_size),
            ("block_count", tower.num_hidden_layers),
            ("attention.head_count", tower.num_attention_heads),
            ("image_size", tower.image_size),
            ("patch_size", tower.patch_size),
            ("preproc_image_size", preprocessor.size.longest_edge),
            ("projector.scale_factor", self.merged),
            ("projection_dim", text_width),
        ] {
            metadata.set_own(&format!("vision.{key}"), value);
        }
        metadata.set_own("vision.attention.layer_norm_epsilon", tower.layer_norm_eps);
        let [mean, deviation] = preprocessor.normalization();
        metadata.set_list("clip.vision.image_mean", mean.into_iter());
        metadata.set_list("clip.vision.image_std", deviation.into_iter());
        metadata
    }

    pub fn lay_out(&self, text_width: u32, tensors: &mut Tensors<'_>) -> Result<(), SourceError> {
        let tower = &self.tower;
        let [width, feed_forward, patch, patches, merged] = [
            tower.hidden_size,
            tower.intermediate_size,
            tower.patch_size,
            tower.image_size / tower.patch_size,
            self.merged,
        ]
        .map(u64::from);
        let from = |name: &str| format!("vision_model.{name}");
        let patch_shape = [width, 3, patch, patch];
        tensors.with_bias(
            &from("embeddings.patch_embedding"),
            "v.patch_embd",
            &patch_shape,
        )?;
        // llama.cpp adds it to activations, which takes F32.
        let positions = from("embeddings.position_embedding");
        (tensors.weight(&positions, "v.position_embd", &[patches * patches, width])?).float =
            Float::F32;
        for layer in 0..tower.num_hidden_layers {
            for (name, to, shape) in [
                ("layer_norm1", "ln1", &[width][..]),
                ("self_attn.q_proj", "attn_q", &[width, width]),
                ("self_attn.k_proj", "attn_k", &[width, width]),
                ("self_attn.v_proj", "attn_v", &[width, width]),
                ("self_attn.out_proj", "attn_out", &[width, width]),
                ("layer_norm2", "ln2", &[width]),
                ("mlp.fc1", "ffn_up", &[feed_forward, width]),
                ("mlp.fc2", "ffn_down", &[width, feed_forward]),
            ] {
                let name = from(&format!("encoder.layers.{layer}.{name}"));
                tensors.with_bias(&name, &format!("v.blk.{layer}.{to}"), shape)?;
            }
        }
        tensors.with_bias(&from("post_layernorm"), "v.post_ln", &[width])?;
        let shape = [text_width.into(), width.saturating_mul(merged * merged)];
        (tensors.weight("connector.modality_projection.proj", "mm.model.fc", &shape)).map(drop)
    }
}
