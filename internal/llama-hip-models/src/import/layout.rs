//! Which tensors each architecture has, their shapes, and their names in transformers and GGUF.

use super::config::{Architecture, Config};
use super::format::Float;
use super::pooling::{Mode, Pooling};
use super::tensors::{Order, Tensor, Tensors, Values};
use crate::SourceError;

/// Takes the model's tensors. Any others must have been taken before.
pub(super) fn plan(
    config: &Config,
    pooling: Option<&Pooling>,
    mut tensors: Tensors<'_>,
) -> Result<Vec<Tensor>, SourceError> {
    match (config.architecture, pooling) {
        (Architecture::Bert, Some(pooling)) => encoder(config, pooling, &mut tensors)?,
        _ => decoder(
            config,
            pooling.is_none() && !config.has_tied_output,
            &mut tensors,
        )?,
    }
    // Dropping a tensor that the model uses would give wrong answers and no error.
    match (tensors.shards.tensors.keys()).find(|name| !is_unused(config, name)) {
        Some(name) => Err(SourceError::unsupported(format!(
            "importing a {} model of {} layers with the tensor {name:?}",
            config.architecture.name(),
            config.layers
        ))),
        None => Ok(tensors.taken),
    }
}

/// Buffers that follow from the configuration, a tied output, and an encoder's pre-training heads.
fn is_unused(config: &Config, name: &str) -> bool {
    ["rotary_emb.inv_freq", "position_ids", "lm_head.weight"]
        .iter()
        .any(|end| name.ends_with(end))
        || config.architecture == Architecture::Bert
            && ["pooler.", "cls.", "lm_head."]
                .iter()
                .any(|start| name.starts_with(start))
}

fn decoder(
    config: &Config,
    has_output: bool,
    tensors: &mut Tensors<'_>,
) -> Result<(), SourceError> {
    let [vocabulary, width, feed_forward, head] = [
        config.vocabulary_size,
        config.width,
        config.feed_forward,
        config.head_width,
    ]
    .map(u64::from);
    let [queries, keys] = [config.heads, config.kv_heads].map(|heads| u64::from(heads) * head);
    let is_llama = config.architecture == Architecture::Llama;
    tensors.weight("embed_tokens", "token_embd", &[vocabulary, width])?;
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
            let is_rotated = is_llama && (to.ends_with(".attn_q") || to.ends_with(".attn_k"));
            let order = || match is_rotated {
                true => Order::Interleaved(head as usize),
                false => Order::AsStored,
            };
            tensors.weight(&from, &to, &shape)?.reorder(order());
            if takes_bias && tensors.shards.tensors.contains_key(&format!("{from}.bias")) {
                tensors.bias(&from, &to, shape[0])?.reorder(order());
            }
        }
    }
    tensors.weight("norm", "output_norm", &[width])?;
    if has_output {
        tensors.weight("lm_head", "output", &[vocabulary, width])?;
    }
    if let Some(divisors) = config.rope.frequency_divisors(config.head_width) {
        if !is_llama {
            return Err(SourceError::unsupported(
                "importing the rope scaling \"llama3\" on another architecture",
            ));
        }
        let (name, values) = ("rope_freqs.weight".to_owned(), Values::Computed(divisors));
        tensors.taken.push(Tensor {
            name,
            shape: vec![head / 2],
            float: Float::F32,
            values,
        });
    }
    Ok(())
}

fn encoder(
    config: &Config,
    pooling: &Pooling,
    tensors: &mut Tensors<'_>,
) -> Result<(), SourceError> {
    let [vocabulary, width, feed_forward, types] = [
        config.vocabulary_size,
        config.width,
        config.feed_forward,
        config.token_types,
    ]
    .map(u64::from);
    let words = tensors.taken.len();
    tensors.weight(
        "embeddings.word_embeddings",
        "token_embd",
        &[vocabulary, width],
    )?;
    // llama.cpp adds these two to activations, which takes F32.
    let types = tensors.weight(
        "embeddings.token_type_embeddings",
        "token_types",
        &[types, width],
    )?;
    types.float = Float::F32;
    if let Some(types) = types.rows().filter(|_| pooling.has_second_segment) {
        tensors.taken[words].shape[0] *= 2;
        tensors.taken[words].reorder(Order::ForBothSegments(types));
    }
    let stored = u64::from(config.first_position + config.positions);
    let positions = tensors.weight(
        "embeddings.position_embeddings",
        "position_embd",
        &[stored, width],
    )?;
    positions.float = Float::F32;
    // It also wants as many positions as the context is long.
    positions.narrow(config.first_position, pooling.window);
    tensors.with_bias("embeddings.LayerNorm", "token_embd_norm", &[width])?;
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
            let from = format!("encoder.layer.{layer}.{from}");
            tensors.with_bias(&from, &format!("blk.{layer}.{to}"), shape)?;
        }
    }
    if let Mode::Score = pooling.mode {
        let (hidden, output) = match config.first_position {
            0 => ("pooler.dense", "classifier"),
            _ => ("classifier.dense", "classifier.out_proj"),
        };
        tensors.with_bias(hidden, "cls", &[width, width])?;
        tensors.with_bias(output, "cls.output", &[1, width])?;
    }
    Ok(())
}
