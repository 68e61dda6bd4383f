//! Seeded damage: blind, to the bytes, and aimed, so that the file still parses.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{Gguf, HfModel, Rng, WeightType};

/// The edges of integers, llama.cpp's limits, and the bits of -1.0, infinity and NaN.
const WORDS: [u32; 20] = [
    0,
    1,
    2,
    3,
    7,
    8,
    9,
    32,
    64,
    255,
    513,
    1025,
    1 << 16,
    1 << 24,
    1 << 30,
    i32::MAX as u32,
    u32::MAX,
    0xbf80_0000,
    0x7f80_0000,
    0x7fc0_0000,
];
const COUNTS: [&str; 24] = [
    "general.alignment",
    "general.file_type",
    "split.count",
    "llama.block_count",
    "llama.context_length",
    "llama.embedding_length",
    "llama.embedding_length_out",
    "llama.feed_forward_length",
    "llama.vocab_size",
    "llama.attention.head_count",
    "llama.attention.head_count_kv",
    "llama.attention.key_length",
    "llama.attention.value_length",
    "llama.attention.key_length_swa",
    "llama.rope.dimension_count",
    "llama.rope.scaling.original_context_length",
    "llama.expert_count",
    "llama.expert_used_count",
    "llama.expert_group_count",
    "llama.nextn_predict_layers",
    "llama.pooling_type",
    "tokenizer.ggml.bos_token_id",
    "tokenizer.ggml.eos_token_id",
    "tokenizer.ggml.eot_token_id",
];
const FLOATS: [&str; 4] = [
    "llama.attention.layer_norm_rms_epsilon",
    "llama.rope.freq_base",
    "llama.rope.scaling.factor",
    "llama.rope.scaling.attn_factor",
];
const FLAGS: [&str; 4] = [
    "llama.attention.causal",
    "tokenizer.ggml.add_bos_token",
    "tokenizer.ggml.add_eos_token",
    "tokenizer.ggml.add_space_prefix",
];
const NAMES: [(&str, &[&str]); 3] = [
    ("general.architecture", &["qwen3", "bert", "clip", ""]),
    (
        "tokenizer.ggml.model",
        &[
            "gpt2", "llama", "bert", "t5", "rwkv", "plamo2", "gemma4", "none", "test",
        ],
    ),
    (
        "llama.rope.scaling.type",
        &["none", "yarn", "longrope", "dynamic"],
    ),
];

/// The file with one to three faults in its header, metadata or tensor table, or cut short.
pub fn gguf(sound: &Gguf, sound_bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let faults = *rng.pick(&[1, 1, 1, 2, 3]);
    if rng.below(3) == 0 {
        let mut gguf = sound.clone();
        (0..faults).for_each(|_| aim(&mut gguf, rng));
        return gguf.bytes();
    }
    let (mut bytes, fields) = (sound_bytes.to_vec(), sound.fields());
    (0..faults).for_each(|_| scramble(&mut bytes, rng.pick(&fields).clone(), rng));
    bytes
}

fn aim(gguf: &mut Gguf, rng: &mut Rng) {
    let word = *rng.pick(&WORDS);
    let key = gguf
        .metadata
        .keys()
        .nth(rng.below(gguf.metadata.len()))
        .unwrap()
        .clone();
    let tensor = rng.below(gguf.tensors.len());
    match rng.below(12) {
        0..4 => match *rng.pick(&COUNTS) {
            // The generator would pad every tensor to a huge alignment.
            key @ "general.alignment" => gguf.set(key, word.min(1 << 16)),
            key => gguf.set(key, word),
        },
        4 => gguf.set(FLOATS[rng.below(FLOATS.len())], f32::from_bits(word)),
        5 => gguf.set(FLAGS[rng.below(FLAGS.len())], word.is_multiple_of(2)),
        6 => {
            let (key, names) = *rng.pick(&NAMES);
            gguf.set(key, *rng.pick(names));
        }
        7 => drop(gguf.metadata.remove(&key)),
        8 => gguf.set(&key, vec![word; rng.below(4)]),
        9 => {
            gguf.tensors[tensor].kind =
                *rng.pick(&[WeightType::F32, WeightType::F16, WeightType::I32])
        }
        10 => gguf.tensors[tensor].shape.push(1 + rng.below(2)),
        _ => drop(gguf.tensors.remove(tensor)),
    }
}

fn scramble(bytes: &mut Vec<u8>, within: Range<usize>, rng: &mut Rng) {
    let at = within.start + rng.below(within.len().max(1));
    if at >= bytes.len() {
        return;
    }
    match rng.below(16) {
        0 => bytes.truncate(at),
        1 => bytes.truncate(rng.below(bytes.len())),
        2 => drop(bytes.remove(at)),
        3..8 => bytes[at] ^= 1 << rng.below(8),
        8..11 => bytes[at] = rng.bits() as u8,
        _ => {
            let aligned = at - (at - within.start) % 4;
            bytes[aligned..]
                .iter_mut()
                .zip(rng.pick(&WORDS).to_le_bytes())
                .for_each(|(old, new)| *old = new);
        }
    }
}

/// One of the model's files, with a fault in its JSON or cut short.
pub fn checkpoint_file<'a>(sound: &'a HfModel, rng: &mut Rng) -> (&'a str, Vec<u8>) {
    let (name, bytes) = sound
        .files
        .iter()
        .nth(rng.below(sound.files.len()))
        .unwrap();
    let is_weights = name.ends_with(".safetensors");
    let text = if is_weights {
        8..8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize
    } else {
        0..bytes.len()
    };
    if rng.below(2) == 0 {
        let mut bytes = bytes.clone();
        let within = if is_weights && rng.below(8) == 0 {
            0..8
        } else {
            text
        };
        scramble(&mut bytes, within, rng);
        return (name, bytes);
    }
    let mut json = serde_json::from_slice(&bytes[text.clone()]).unwrap();
    mutate(&mut json, rng);
    let json = json.to_string();
    let length = (json.len() as u64).to_le_bytes();
    (
        name,
        [&length[..text.start], json.as_bytes(), &bytes[text.end..]].concat(),
    )
}

fn mutate(value: &mut Value, rng: &mut Rng) {
    let children: Vec<_> = match value {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() && rng.below(10) > 0 {
        let index = rng.below(children.len());
        return mutate(children.into_iter().nth(index).unwrap(), rng);
    }
    let word = *rng.pick(&WORDS);
    *value = match value {
        Value::Number(_) if rng.below(3) > 0 => word.into(),
        Value::String(_) if rng.below(3) > 0 => (*rng.pick(&[
            "", "\0", "a", "<s>", "..", "F16", "I32", "llama", "qwen2", "qwen3", "bert",
        ]))
        .into(),
        _ => json!([null, true, false, -1, 1e39, u64::MAX, [], {}, "", [word]])[rng.below(10)]
            .clone(),
    };
}
