//! The picture encoder of an Idefics3 model, such as SmolVLM, which becomes a GGUF of its own.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::folder::{Folder, read_json};
use super::format::Float;
use super::metadata::Metadata;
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

#[derive(Deserialize)]
struct Preprocessor {
    image_mean: [f32; 3],
    image_std: [f32; 3],
    size: Size,
}

#[derive(Deserialize)]
struct Size {
    longest_edge: u32,
}

pub(super) struct Vision {
    tower: Tower,
    /// So many patches a side become one cell.
    merged: u32,
    preprocessor: Preprocessor,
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
        Ok(Self {
            tower,
            merged,
            preprocessor: read_json(&folder.path("preprocessor_config.json"))?,
        })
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
        metadata.set_list(
            "clip.vision.image_mean",
            preprocessor.image_mean.into_iter(),
        );
        metadata.set_list("clip.vision.image_std", preprocessor.image_std.into_iter());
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
