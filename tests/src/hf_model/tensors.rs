use half::{bf16, f16};
use serde_json::{Map, Value, json};

use crate::Rng;

const SEED: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub(super) enum Dtype {
    F32,
    F16,
    BF16,
}

/// A name and a shape.
type Tensor = (String, Vec<u64>);

/// The files of the weights that a `config.json` implies.
pub(super) fn files(config: &Value, dtype: Dtype, shards: usize) -> Vec<(String, Vec<u8>)> {
    let tensors = match config["model_type"].as_str() {
        Some("bert") => encoder(config),
        Some("idefics3") => seeing(config),
        _ => decoder(config),
    };
    if shards == 1 {
        return vec![("model.safetensors".into(), serialize(&tensors, dtype))];
    }
    let mut files = Vec::new();
    let mut weight_map = Map::new();
    for (index, share) in tensors.chunks(tensors.len().div_ceil(shards)).enumerate() {
        let file = format!("model-{:05}-of-{shards:05}.safetensors", index + 1);
        weight_map.extend(
            share
                .iter()
                .map(|(name, _)| (name.clone(), file.as_str().into())),
        );
        files.push((file, serialize(share, dtype)));
    }
    let index = json!({ "metadata": {}, "weight_map": weight_map });
    files.push((
        "model.safetensors.index.json".into(),
        format!("{index:#}").into(),
    ));
    files
}

fn sizes<const N: usize>(config: &Value, keys: [&str; N]) -> [u64; N] {
    keys.map(|key| config[key].as_u64().expect("a size"))
}

fn module(name: String, shape: &[u64], has_bias: bool) -> impl Iterator<Item = Tensor> + use<> {
    let bias = has_bias.then(|| (format!("{name}.bias"), vec![shape[0]]));
    [(format!("{name}.weight"), shape.to_vec())]
        .into_iter()
        .chain(bias)
}

fn decoder(config: &Value) -> Vec<Tensor> {
    let [vocabulary, width, feed_forward] =
        sizes(config, ["vocab_size", "hidden_size", "intermediate_size"]);
    let [layers, heads, kv_heads] = sizes(
        config,
        [
            "num_hidden_layers",
            "num_attention_heads",
            "num_key_value_heads",
        ],
    );
    let head = config["head_dim"].as_u64().unwrap_or(width / heads);
    let (all_biases, has_head) = (
        config["attention_bias"] == true,
        config["architectures"].is_null(),
    );
    let qkv_bias = all_biases || config["model_type"] == "qwen2";
    let body = if has_head { "model." } else { "" };

    let mut tensors: Vec<_> =
        module(format!("{body}embed_tokens"), &[vocabulary, width], false).collect();
    for layer in 0..layers {
        let mut add = |name, shape: &[u64], bias| {
            tensors.extend(module(format!("{body}layers.{layer}.{name}"), shape, bias))
        };
        add("input_layernorm", &[width], false);
        add("self_attn.q_proj", &[heads * head, width], qkv_bias);
        add("self_attn.k_proj", &[kv_heads * head, width], qkv_bias);
        add("self_attn.v_proj", &[kv_heads * head, width], qkv_bias);
        add("self_attn.o_proj", &[width, heads * head], all_biases);
        add("post_attention_layernorm", &[width], false);
        add("mlp.gate_proj", &[feed_forward, width], all_biases);
        add("mlp.up_proj", &[feed_forward, width], all_biases);
        add("mlp.down_proj", &[width, feed_forward], all_biases);
        if config["model_type"] == "qwen3" {
            add("self_attn.q_norm", &[head], false);
            add("self_attn.k_norm", &[head], false);
        }
    }
    tensors.extend(module(format!("{body}norm"), &[width], false));
    if has_head && config["tie_word_embeddings"] != true {
        tensors.extend(module("lm_head".into(), &[vocabulary, width], false));
    }
    tensors
}

fn encoder(config: &Value) -> Vec<Tensor> {
    let [vocabulary, width, feed_forward] =
        sizes(config, ["vocab_size", "hidden_size", "intermediate_size"]);
    let [layers, positions] = sizes(config, ["num_hidden_layers", "max_position_embeddings"]);
    let mut tensors = Vec::new();
    for (name, rows) in [
        ("word", vocabulary),
        ("position", positions),
        ("token_type", 2),
    ] {
        tensors.extend(module(
            format!("embeddings.{name}_embeddings"),
            &[rows, width],
            false,
        ));
    }
    tensors.extend(module("embeddings.LayerNorm".into(), &[width], true));
    for layer in 0..layers {
        let mut add = |name: &str, shape: &[u64]| {
            tensors.extend(module(format!("encoder.layer.{layer}.{name}"), shape, true))
        };
        for name in ["self.query", "self.key", "self.value", "output.dense"] {
            add(&format!("attention.{name}"), &[width, width]);
        }
        add("attention.output.LayerNorm", &[width]);
        add("intermediate.dense", &[feed_forward, width]);
        add("output.dense", &[width, feed_forward]);
        add("output.LayerNorm", &[width]);
    }
    tensors.extend(module("pooler.dense".into(), &[width, width], true));
    tensors
}

fn seeing(config: &Value) -> Vec<Tensor> {
    let keys = [
        "hidden_size",
        "intermediate_size",
        "image_size",
        "patch_size",
    ];
    let [width, feed_forward, side, patch] = sizes(&config["vision_config"], keys);
    let [text_width] = sizes(&config["text_config"], ["hidden_size"]);
    let mut tensors = decoder(&config["text_config"]);
    let mut add = |name: &str, shape: &[u64], bias| {
        tensors.extend(module(format!("model.vision_model.{name}"), shape, bias))
    };
    add(
        "embeddings.patch_embedding",
        &[width, 3, patch, patch],
        true,
    );
    add(
        "embeddings.position_embedding",
        &[(side / patch).pow(2), width],
        false,
    );
    for name in ["q", "k", "v", "out"] {
        add(
            &format!("encoder.layers.0.self_attn.{name}_proj"),
            &[width, width],
            true,
        );
    }
    add("encoder.layers.0.layer_norm1", &[width], true);
    add("encoder.layers.0.layer_norm2", &[width], true);
    add("encoder.layers.0.mlp.fc1", &[feed_forward, width], true);
    add("encoder.layers.0.mlp.fc2", &[width, feed_forward], true);
    add("post_layernorm", &[width], true);
    let connector = "model.connector.modality_projection.proj".into();
    tensors.extend(module(connector, &[text_width, 4 * width], false));
    tensors
}

fn serialize(tensors: &[Tensor], dtype: Dtype) -> Vec<u8> {
    let (mut table, mut data) = (Map::new(), Vec::new());
    for (name, shape) in tensors {
        // Large enough that attention is sharp, so a wrong position or row order shows.
        let (mean, deviation) = match shape[..] {
            [_] if name.ends_with("weight") => (1.0, 0.2),
            _ => (0.0, 0.2),
        };
        let (mut rng, start) = (Rng::named(SEED, name), data.len());
        for _ in 0..shape.iter().product() {
            let value = rng.around(mean, deviation);
            match dtype {
                Dtype::F32 => data.extend_from_slice(&value.to_le_bytes()),
                Dtype::F16 => data.extend_from_slice(&f16::from_f32(value).to_le_bytes()),
                Dtype::BF16 => data.extend_from_slice(&bf16::from_f32(value).to_le_bytes()),
            }
        }
        let entry = json!({ "dtype": format!("{dtype:?}"), "shape": shape, "data_offsets": [start, data.len()] });
        table.insert(name.clone(), entry);
    }
    let table = Value::Object(table).to_string();
    [&(table.len() as u64).to_le_bytes(), table.as_bytes(), &data].concat()
}
