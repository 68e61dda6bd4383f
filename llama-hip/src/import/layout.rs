//! Which tensors each architecture has, their shapes, and their names in transformers and GGUF.

use safetensors::Dtype;

use super::config::{Architecture, Config};
use super::format::Float;
use super::pooling::Pooling;
use super::shards::{Shards, Stored};
use crate::SourceError;

/// A tensor of the GGUF file.
pub(super) struct Tensor {
    pub name: String,
    /// Outermost dimension first.
    pub shape: Vec<u64>,
    pub float: Float,
    pub values: Values,
}

pub(super) enum Values {
    /// The start of a stored tensor. With a head width, the rows of each head are interleaved:
    /// transformers rotates a Llama head's halves against each other, and llama.cpp neighbours.
    Stored {
        from: Stored,
        float: Float,
        interleaved_head: Option<usize>,
    },
    Computed(Vec<f32>),
}

impl Tensor {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.float.size() as u64
    }
}

pub(super) fn plan(
    config: &Config,
    pooling: Option<&Pooling>,
    shards: Shards,
    float: Float,
) -> Result<Vec<Tensor>, SourceError> {
    let mut layout = Layout {
        config,
        shards,
        float,
        tensors: Vec::new(),
    };
    match config.architecture {
        Architecture::Bert => {
            layout.encoder(pooling.map_or(config.positions, |pooling| pooling.window))?
        }
        _ => layout.decoder(pooling.is_none() && !config.has_tied_output)?,
    }
    // Dropping a tensor that the model uses would give wrong answers and no error.
    match layout.shards.tensors.keys().find(|name| !is_unused(name)) {
        Some(name) => Err(SourceError::unsupported(format!(
            "importing a {} model of {} layers with the tensor {name:?}",
            config.architecture.name(),
            config.layers
        ))),
        None => Ok(layout.tensors),
    }
}

/// Buffers that follow from the configuration, a tied output, and BERT's pre-training heads.
fn is_unused(name: &str) -> bool {
    ["rotary_emb.inv_freq", "position_ids", "lm_head.weight"]
        .iter()
        .any(|end| name.ends_with(end))
        || ["pooler.", "cls."]
            .iter()
            .any(|start| name.starts_with(start))
}

struct Layout<'a> {
    config: &'a Config,
    shards: Shards,
    float: Float,
    tensors: Vec<Tensor>,
}

impl Layout<'_> {
    fn decoder(&mut self, has_output: bool) -> Result<(), SourceError> {
        let config = self.config;
        let [vocabulary, width, feed_forward, head] = [
            config.vocabulary_size,
            config.width,
            config.feed_forward,
            config.head_width,
        ]
        .map(u64::from);
        let [queries, keys] = [config.heads, config.kv_heads].map(|heads| u64::from(heads) * head);
        let is_llama = config.architecture == Architecture::Llama;
        self.weight("embed_tokens", "token_embd", &[vocabulary, width])?;
        for layer in 0..config.layers {
            // With each part, whether llama.cpp applies a bias to it.
            let qkv_bias = config.architecture != Architecture::Qwen3;
            let mut parts = vec![
                ("input_layernorm", "attn_norm", vec![width], false),
                ("self_attn.q_proj", "attn_q", vec![queries, width], qkv_bias),
                ("self_attn.k_proj", "attn_k", vec![keys, width], qkv_bias),
                ("self_attn.v_proj", "attn_v", vec![keys, width], qkv_bias),
                (
                    "self_attn.o_proj",
                    "attn_output",
                    vec![width, queries],
                    is_llama,
                ),
                ("post_attention_layernorm", "ffn_norm", vec![width], false),
                (
                    "mlp.gate_proj",
                    "ffn_gate",
                    vec![feed_forward, width],
                    is_llama,
                ),
                ("mlp.up_proj", "ffn_up", vec![feed_forward, width], is_llama),
                (
                    "mlp.down_proj",
                    "ffn_down",
                    vec![width, feed_forward],
                    is_llama,
                ),
            ];
            if config.architecture == Architecture::Qwen3 {
                parts.push(("self_attn.q_norm", "attn_q_norm", vec![head], false));
                parts.push(("self_attn.k_norm", "attn_k_norm", vec![head], false));
            }
            for (from, to, shape, takes_bias) in parts {
                let (from, to) = (
                    format!("layers.{layer}.{from}"),
                    format!("blk.{layer}.{to}"),
                );
                self.weight(&from, &to, &shape)?;
                if takes_bias && self.shards.tensors.contains_key(&format!("{from}.bias")) {
                    self.bias(&from, &to, shape[0])?;
                }
            }
        }
        self.weight("norm", "output_norm", &[width])?;
        if has_output {
            self.weight("lm_head", "output", &[vocabulary, width])?;
        }
        if let Some(divisors) = config.rope.frequency_divisors(config.head_width) {
            if !is_llama {
                return Err(SourceError::unsupported(
                    "importing the rope scaling \"llama3\" on another architecture",
                ));
            }
            let (name, values) = ("rope_freqs.weight".to_owned(), Values::Computed(divisors));
            self.tensors.push(Tensor {
                name,
                shape: vec![head / 2],
                float: Float::F32,
                values,
            });
        }
        Ok(())
    }

    fn encoder(&mut self, window: u32) -> Result<(), SourceError> {
        let config = self.config;
        let [vocabulary, width, feed_forward] =
            [config.vocabulary_size, config.width, config.feed_forward].map(u64::from);
        self.weight(
            "embeddings.word_embeddings",
            "token_embd",
            &[vocabulary, width],
        )?;
        // llama.cpp adds these two to activations, which takes F32.
        self.weight(
            "embeddings.token_type_embeddings",
            "token_types",
            &[config.token_types.into(), width],
        )?
        .float = Float::F32;
        let positions = self.weight(
            "embeddings.position_embeddings",
            "position_embd",
            &[config.positions.into(), width],
        )?;
        positions.float = Float::F32;
        // It also wants as many positions as the context is long.
        positions.shape[0] = window.into();
        self.weight("embeddings.LayerNorm", "token_embd_norm", &[width])?;
        self.bias("embeddings.LayerNorm", "token_embd_norm", width)?;
        for layer in 0..config.layers {
            for (from, to, shape) in [
                ("attention.self.query", "attn_q", &[width, width][..]),
                ("attention.self.key", "attn_k", &[width, width]),
                ("attention.self.value", "attn_v", &[width, width]),
                ("attention.output.dense", "attn_output", &[width, width]),
                ("attention.output.LayerNorm", "attn_output_norm", &[width]),
                ("intermediate.dense", "ffn_up", &[feed_forward, width]),
                ("output.dense", "ffn_down", &[width, feed_forward]),
                ("output.LayerNorm", "layer_output_norm", &[width]),
            ] {
                let (from, to) = (
                    format!("encoder.layer.{layer}.{from}"),
                    format!("blk.{layer}.{to}"),
                );
                self.weight(&from, &to, shape)?;
                self.bias(&from, &to, shape[0])?;
            }
        }
        Ok(())
    }

    fn weight(&mut self, from: &str, to: &str, shape: &[u64]) -> Result<&mut Tensor, SourceError> {
        self.take(&format!("{from}.weight"), format!("{to}.weight"), shape)
    }

    fn bias(&mut self, from: &str, to: &str, width: u64) -> Result<&mut Tensor, SourceError> {
        self.take(&format!("{from}.bias"), format!("{to}.bias"), &[width])
    }

    fn take(
        &mut self,
        from: &str,
        name: String,
        shape: &[u64],
    ) -> Result<&mut Tensor, SourceError> {
        let stored = self.shards.tensors.remove(from).ok_or_else(|| {
            SourceError::damaged(
                &self.shards.folder,
                format!("the weights lack the tensor {from}, which config.json implies"),
            )
        })?;
        let float = match stored.dtype {
            Dtype::F32 => Float::F32,
            Dtype::F16 => Float::F16,
            Dtype::BF16 => Float::BF16,
            other => {
                return Err(SourceError::unsupported(format!(
                    "importing {from} from the type {other:?}"
                )));
            }
        };
        if stored.shape != shape {
            let reason = format!(
                "{from} has the shape {:?}, and config.json implies {shape:?}",
                stored.shape
            );
            return Err(SourceError::damaged(&stored.file, reason));
        }
        let is_rotated = name.contains(".attn_q.") || name.contains(".attn_k.");
        let interleaved_head = (is_rotated && self.config.architecture == Architecture::Llama)
            .then_some(self.config.head_width as usize);
        let index = self.tensors.len();
        self.tensors.push(Tensor {
            name,
            shape: shape.to_vec(),
            float: if shape.len() == 1 {
                Float::F32
            } else {
                self.float
            },
            values: Values::Stored {
                from: stored,
                float,
                interleaved_head,
            },
        });
        Ok(&mut self.tensors[index])
    }
}
