//! Importing safetensors: the cache, and what is refused.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use llama_hip::{MetadataValue, ModelInfo, Source, SourceError};
use serde_json::{Value, json};
use tempfile::TempDir;
use tests::HfModel;

use crate::assert_refused;

/// A model on disk, with a cache of its own.
pub struct Saved(TempDir);

impl Saved {
    pub fn new(hf_model: &HfModel) -> Self {
        let saved = Self(tempfile::tempdir().unwrap());
        hf_model.write(&saved.folder()).unwrap();
        saved
    }

    pub fn folder(&self) -> PathBuf {
        self.0.path().join("我的 model")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    /// With a suffix such as `:Q8_0`.
    pub fn source(&self, suffix: &str) -> Source {
        Source::parse(format!("{}{suffix}", self.folder().display()))
            .unwrap()
            .import_cache(self.0.path())
    }

    fn cached_files(&self) -> usize {
        let entries = fs::read_dir(self.0.path().join("v1"))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter(|entry| entry.path().extension().unwrap() != "lock")
            .count()
    }
}

pub fn hf_model(name: &str) -> HfModel {
    HfModel::named(name).unwrap()
}

pub fn import(hf_model: &HfModel) -> Result<ModelInfo, SourceError> {
    let saved = Saved::new(hf_model);
    let result = saved.source("").fetch();
    assert_eq!(saved.cached_files(), usize::from(result.is_ok()));
    Ok(ModelInfo::read(result?)?)
}

pub fn edited(name: &str, file: &str, change: Value) -> Result<ModelInfo, SourceError> {
    let mut hf_model = hf_model(name);
    hf_model.edit(file, change);
    import(&hf_model)
}

#[test]
fn a_folder_is_imported_once_and_again_when_it_changes() {
    let mut hf_model = hf_model("llama3");
    let saved = Saved::new(&hf_model);
    let first = saved.source("").fetch().unwrap();
    assert_eq!(
        saved
            .source("/")
            .fetch_with_progress(|_| panic!("imported again"))
            .unwrap(),
        first
    );

    fs::write(&first, "GGUF").unwrap();
    assert_eq!(
        ModelInfo::read(saved.source("").fetch().unwrap())
            .unwrap()
            .context_length(),
        Some(512)
    );

    hf_model.edit("config.json", json!({ "max_position_embeddings": 64 }));
    hf_model.write(&saved.folder()).unwrap();
    assert_eq!(
        ModelInfo::read(saved.source("").fetch().unwrap())
            .unwrap()
            .context_length(),
        Some(64)
    );
}

#[test]
fn a_cancelled_import_leaves_nothing() {
    let saved = Saved::new(&hf_model("qwen3"));
    assert!(matches!(
        saved
            .source("")
            .fetch_with_progress(|_| ControlFlow::Break(())),
        Err(SourceError::Cancelled)
    ));
    assert_eq!(saved.cached_files(), 0);
}

#[test]
fn what_a_killed_import_left_goes_with_the_next() {
    let saved = Saved::new(&hf_model("qwen3"));
    let imports = saved.cache().join("v1");
    fs::create_dir(&imports).unwrap();
    for name in [
        "killed-1.converting",
        "killed-1.quantizing",
        "live-2.converting",
    ] {
        fs::write(imports.join(name), "GGUF").unwrap();
    }
    let lock = fs::File::create(imports.join("live-2.lock")).unwrap();
    lock.lock().unwrap();
    saved.source("").fetch().unwrap();
    assert!(imports.join("live-2.converting").exists());
    assert_eq!(saved.cached_files(), 2);
}

#[test]
fn files_saved_on_windows_give_the_same_model() {
    let mut clean = hf_model("qwen2");
    clean.files.insert(
        "chat_template.jinja".into(),
        "{{ messages }}\n你好\n".into(),
    );
    let mut windows = clean.clone();
    for (_, bytes) in windows
        .files
        .iter_mut()
        .filter(|(name, _)| !name.ends_with("safetensors"))
    {
        *bytes = format!(
            "\u{feff}{}",
            str::from_utf8(bytes).unwrap().replace('\n', "\r\n")
        )
        .into();
    }
    let [clean, windows] = [clean, windows]
        .map(|hf_model| fs::read(Saved::new(&hf_model).source("").fetch().unwrap()).unwrap());
    assert!(clean == windows);
}

#[test]
fn chat_templates_and_every_end_token_are_carried_over() {
    let mut hf_model = hf_model("llama2");
    hf_model.edit(
        "generation_config.json",
        json!({ "eos_token_id": [2, 5, 3] }),
    );
    let templates = json!([{ "name": "tool_use", "template": "tools" }, { "name": "default", "template": "plain" }]);
    hf_model.edit(
        "tokenizer_config.json",
        json!({ "chat_template": templates }),
    );
    let info = import(&hf_model).unwrap();
    assert_eq!(info.chat_template(), Some("plain"));
    assert_eq!(
        info.get("tokenizer.chat_template.tool_use"),
        Some(MetadataValue::Text("tools".into()))
    );
    let ends =
        ["eos", "eot", "eom"].map(|role| info.get(&format!("tokenizer.ggml.{role}_token_id")));
    assert_eq!(ends, [2, 5, 3].map(|id| Some(MetadataValue::Integer(id))));

    hf_model
        .files
        .insert("chat_template.jinja".into(), "newer".into());
    assert_eq!(import(&hf_model).unwrap().chat_template(), Some("newer"));
}

#[test]
fn an_embedding_model_keeps_its_pooling_and_real_window() {
    let describe = |info: ModelInfo| {
        (
            info.get("bert.pooling_type").unwrap().to_string(),
            info.context_length().unwrap(),
        )
    };
    assert_eq!(
        describe(ModelInfo::read(tests::minilm()).unwrap()),
        ("1".into(), 256)
    );
    let mut hf_model = hf_model("bert");
    assert_eq!(describe(import(&hf_model).unwrap()), ("2".into(), 96));
    hf_model
        .files
        .retain(|name, _| !["modules.json", "sentence_bert_config.json"].contains(&name.as_str()));
    assert_eq!(describe(import(&hf_model).unwrap()), ("1".into(), 512));
}

#[test]
fn what_llama_cpp_would_compute_differently_is_refused_by_name() {
    for (change, cause) in [
        (
            json!({ "model_type": "gpt2", "architectures": ["GPT2LMHeadModel"] }),
            "\"gpt2\" (GPT2LMHeadModel) is not",
        ),
        (
            json!({ "architectures": ["LlamaForSequenceClassification"] }),
            "LlamaForSequenceClassification",
        ),
        (
            json!({ "quantization_config": { "quant_method": "awq" } }),
            "already quantised",
        ),
        (json!({ "hidden_act": "relu" }), "the activation \"relu\""),
        (json!({ "use_sliding_window": true }), "use_sliding_window"),
        (
            json!({ "rope_scaling": { "type": "dynamic", "factor": 2.0 } }),
            "the rope scaling \"dynamic\"",
        ),
        (
            json!({ "num_hidden_layers": 1 }),
            "with the tensor \"layers.1.",
        ),
    ] {
        assert_refused(edited("llama3", "config.json", change), cause);
    }
    for (change, cause) in [
        (
            json!({ "model": { "type": "WordLevel", "vocab": {"a": 0} } }),
            "\"WordLevel\" tokenizer",
        ),
        (
            json!({ "pre_tokenizer": { "type": "Whitespace" } }),
            "Whitespace",
        ),
        (
            json!({ "normalizer": { "type": "Lowercase" } }),
            "the normalizer \"Lowercase\"",
        ),
    ] {
        assert_refused(edited("qwen3", "tokenizer.json", change), cause);
    }
    assert_refused(
        edited(
            "bert",
            "config.json",
            json!({ "position_embedding_type": "alibi" }),
        ),
        "alibi",
    );
    assert_refused(
        edited(
            "bert",
            "modules.json",
            json!([{ "path": "2_Dense", "type": "models.Dense" }]),
        ),
        "Dense",
    );
    assert_refused(
        edited(
            "bert",
            "1_Pooling/config.json",
            json!({ "pooling_mode_max_tokens": true }),
        ),
        "max_tokens",
    );
}

#[test]
fn files_at_odds_with_each_other_are_named() {
    assert_refused(
        edited("llama3", "config.json", json!({ "vocab_size": u32::MAX })),
        "embed_tokens.weight has the shape",
    );
    assert_refused(
        edited(
            "llama3",
            "config.json",
            json!({ "num_hidden_layers": u32::MAX }),
        ),
        "lack the tensor layers.2.",
    );
    assert_refused(
        edited("llama3", "config.json", json!({ "rms_norm_eps": -1 })),
        "must be finite and not negative",
    );
    assert_refused(
        edited(
            "llama3",
            "config.json",
            json!({ "rope_scaling": { "factor": 2 } }),
        ),
        "no rope_type",
    );
    let escape = json!({ "weight_map": { "a": "../model.safetensors" } });
    assert_refused(
        edited("qwen2", "model.safetensors.index.json", escape),
        "outside the model's folder",
    );

    const SHARD: &str = "model-00002-of-00003.safetensors";
    let mut hf_model = hf_model("qwen2");
    hf_model.files.get_mut(SHARD).unwrap().pop();
    assert_refused(import(&hf_model), "bytes, and its table says");
    hf_model.files.insert(
        SHARD.into(),
        "version https://git-lfs.github.com/spec/v1\n".into(),
    );
    assert_refused(import(&hf_model), "git lfs pull");
    hf_model.files.remove(SHARD);
    assert_refused(import(&hf_model), SHARD);
}

#[test]
fn a_weight_that_f16_cannot_hold_is_not_clipped() {
    let with_last_weight = |value: f32| {
        let mut hf_model = hf_model("qwen3");
        *hf_model
            .files
            .get_mut("model.safetensors")
            .unwrap()
            .last_chunk_mut()
            .unwrap() = value.to_le_bytes();
        Saved::new(&hf_model)
    };
    let large = with_last_weight(1e6);
    assert_refused(large.source("").fetch(), "too large for F16");
    large.source(":bf16").fetch().unwrap();
    assert_refused(
        with_last_weight(f32::NAN).source(":bf16").fetch(),
        "output.weight holds NaN",
    );
}
