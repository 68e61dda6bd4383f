//! Each kind of file on which llama.cpp would abort, loaded in a child process.

use std::fs;

use llama_hip::{Device, ModelOptions};
use tests::{Gguf, Synthetic, WeightType};

use crate::assert_refused;
use crate::hub::GGUF;
use crate::probe::Probe;

const TOKENS: &str = "tokenizer.ggml.tokens";

fn run(bytes: &[u8]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    fs::write(&path, bytes).unwrap();
    Probe::generating(folder.path()).ask(path.display())
}

#[track_caller]
fn refuses(model: Synthetic, cause: &str) {
    assert_refused(run(&model.gguf().bytes()), cause);
}

fn llama() -> Synthetic {
    Synthetic::llama().width(64)
}

fn with_token(model: Synthetic, old: &str, new: &str) -> Synthetic {
    let tokens: Vec<_> = model
        .tokens()
        .into_iter()
        .map(|token| if token == old { new.to_owned() } else { token })
        .collect();
    model.set(TOKENS, tokens)
}

#[test]
fn every_sound_model_runs() {
    let quantized = [WeightType::Q4_0, WeightType::Q8_0, WeightType::Q4K]
        .map(|kind| llama().width(256).weights(kind));
    let families = [
        Synthetic::sentencepiece_llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
        Synthetic::encoder(),
    ];
    let unusual = [
        llama().set("general.alignment", 64u32),
        llama().set("tokenizer.ggml.padding_token_id", u32::MAX),
        with_token(llama(), "cat", ""),
    ];
    for model in families.into_iter().chain(quantized).chain(unusual) {
        let output = run(&model.gguf().bytes()).unwrap();
        assert!(
            !output.is_empty() && !output.contains("NaN"),
            "{output:?} from {model:?}"
        );
    }
}

#[test]
fn a_split_model_says_what_the_whole_one_says() {
    let folder = tempfile::tempdir().unwrap();
    let parts = Synthetic::llama()
        .gguf()
        .write_split(folder.path(), "m", 3)
        .unwrap();
    assert_eq!(
        Probe::generating(folder.path())
            .ask(parts[0].display())
            .unwrap(),
        run(&GGUF).unwrap()
    );
}

#[test]
fn missing_empty_truncated_foreign_and_unknown_files_each_have_their_own_error() {
    assert_refused(
        llama_hip::Model::load("absent.gguf"),
        "there is no file absent.gguf",
    );
    assert_refused(run(b""), "is empty");
    assert_refused(run(&GGUF[..GGUF.len() / 2]), "is truncated");
    assert_refused(run(b"Once upon a time"), "is not a GGUF file");
    refuses(
        llama().set("general.architecture", "nonesuch"),
        "unknown model architecture: 'nonesuch'",
    );
    refuses(llama().set("general.architecture", "clip"), "projector");
    refuses(Synthetic::lora(), "is a LoRA adapter");
}

#[test]
fn a_faulty_vocabulary_is_refused() {
    refuses(with_token(llama(), "cat", "dog"), "\"dog\", is a duplicate");
    refuses(
        with_token(llama(), "cat", "dog\0s"),
        "\"dog\", is a duplicate",
    );
    refuses(
        with_token(Synthetic::sentencepiece_llama(), "<0xE4>", "gone"),
        "lacks the byte token <0xE4>",
    );
    refuses(llama().set("tokenizer.ggml.model", "none"), "no vocabulary");
    refuses(
        Synthetic::encoder().set("tokenizer.ggml.token_type", vec![6; 200]),
        "has a byte token",
    );
    let without_start = llama()
        .set("tokenizer.ggml.model", "t5")
        .set("tokenizer.ggml.add_bos_token", true);
    refuses(
        without_start.remove("tokenizer.ggml.bos_token_id"),
        "bos_token_id names none",
    );
}

#[test]
fn the_pooling_that_upstream_saves_for_unspecified_is_none() {
    let saved = llama().set("llama.pooling_type", u32::MAX);
    let (found, expected) = (run(&saved.gguf().bytes()), run(&llama().gguf().bytes()));
    assert_eq!(found.unwrap(), expected.unwrap());
}

#[test]
fn impossible_hyperparameters_are_refused() {
    for (key, value) in [
        ("llama.block_count", 0u32),
        ("llama.block_count", 513),
        ("llama.nextn_predict_layers", 3),
        ("llama.context_length", 0),
        ("llama.context_length", (1 << 24) + 1),
        ("llama.pooling_type", 9),
        ("llama.expert_count", 1025),
        ("llama.expert_used_count", 1),
        ("llama.expert_group_count", 2),
        ("general.alignment", 8),
        ("general.alignment", 48),
    ] {
        refuses(llama().set(key, value), &format!("{key} is {value}"));
    }
    for value in [-1e-5, f32::NAN, f32::INFINITY] {
        refuses(
            llama().set("llama.attention.layer_norm_rms_epsilon", value),
            "must be finite and not negative",
        );
    }
    refuses(
        llama()
            .set("general.architecture", "deepseek2")
            .set("deepseek2.attention.temperature_scale", 0.1f32),
        "no attention.temperature_length",
    );
    let experts = llama().set("llama.expert_count", 8u32);
    refuses(experts.clone(), "expert_used_count is 0");
    refuses(
        experts
            .set("llama.expert_used_count", 2u32)
            .set("llama.expert_group_count", 3u32),
        "cannot form 3 groups",
    );
    refuses(
        llama().set("llama.attention.head_count_kv", 3u32),
        "cannot share 3",
    );
    refuses(
        llama().set("llama.rope.scaling.type", "dynamic"),
        "must be one of none, linear",
    );
    refuses(
        llama().set("llama.classifier.activation", "relu"),
        "must be one of gelu",
    );
    refuses(llama().set("llama.block_count\0x", 0u32), "no valid name");
}

#[test]
fn a_tensor_type_that_ggml_cannot_compute_with_is_refused() {
    for (name, kind, cause) in [
        (
            "blk.0.attn_norm.weight",
            WeightType::I32,
            "has type I32, and must be F32",
        ),
        (
            "output_norm.weight",
            WeightType::Q8_0,
            "has type Q8_0, and must be F32",
        ),
        (
            "blk.1.ffn_norm.weight",
            WeightType::F16,
            "has type F16, and must be F32",
        ),
        (
            "blk.0.ffn_up.weight",
            WeightType::I32,
            "cannot hold weights",
        ),
        ("token_embd.weight", WeightType::I32, "cannot hold weights"),
    ] {
        let mut gguf = llama().gguf();
        gguf.tensor(name).kind = kind;
        assert_refused(run(&gguf.bytes()), cause);
    }
}

#[test]
fn an_adapter_is_checked_too() {
    let model = Synthetic::llama().file();
    let load = |adapter: Gguf| {
        let file = tempfile::NamedTempFile::new().unwrap();
        adapter.write(file.path()).unwrap();
        ModelOptions::new()
            .device(Device::Cpu)
            .lora(file.path(), 1.0)
            .load(&model)
    };
    load(Synthetic::lora().gguf()).unwrap();
    assert_refused(load(llama().gguf()), "is not a LoRA adapter");
    assert_refused(
        load(Synthetic::lora().set("adapter.lora.alpha", 4u32).gguf()),
        "must be one value of type F32",
    );
    assert_refused(
        load(Synthetic::lora().set("adapter.type", 1u32).gguf()),
        "must be one value of type Text",
    );
    let mut integers = Synthetic::lora().gguf();
    integers.tensors[0].kind = WeightType::I32;
    assert_refused(load(integers), "cannot hold weights");
}
