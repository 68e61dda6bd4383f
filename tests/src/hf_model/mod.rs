//! Tiny random models as transformers saves them. `reference/checkpoints.json` holds what
//! transformers computes from these very bytes, so a change here needs new values there.

mod tensors;
mod tokenizers;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use tensors::Dtype;

/// A model's files, by their paths in its folder.
#[derive(Clone, Debug, Default)]
pub struct HfModel {
    /// Free to edit.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl HfModel {
    /// Between them they have each architecture, stored type and rope scaling that is imported.
    pub const NAMES: [&str; 6] = [
        "llama3",
        "llama2",
        "qwen2",
        "qwen3",
        "qwen3-embedding",
        "bert",
    ];

    /// One of [`NAMES`](Self::NAMES).
    pub fn named(name: &str) -> Option<Self> {
        let (tokenizer, dtype, shards, config) = match name {
            "llama3" => (
                tokenizers::llama3(),
                Dtype::BF16,
                1,
                json!({
                    "model_type": "llama", "attention_bias": true, "mlp_bias": true, "rope_theta": 500.0,
                    "rope_scaling": {
                        "rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64,
                        "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                    },
                }),
            ),
            "llama2" => (
                tokenizers::llama2(),
                Dtype::F16,
                1,
                json!({
                    "model_type": "llama", "rope_scaling": { "type": "linear", "factor": 2.0 },
                }),
            ),
            "qwen2" => (
                tokenizers::qwen(false),
                Dtype::BF16,
                3,
                json!({
                    "model_type": "qwen2", "tie_word_embeddings": true, "rope_theta": 1e6,
                }),
            ),
            "qwen3" => (
                tokenizers::qwen(false),
                Dtype::F32,
                1,
                json!({
                    "model_type": "qwen3", "head_dim": 32,
                    "rope_parameters": {
                        "rope_type": "yarn", "rope_theta": 1000.0, "factor": 4.0,
                        "original_max_position_embeddings": 128,
                    },
                }),
            ),
            "qwen3-embedding" => (
                tokenizers::qwen(true),
                Dtype::BF16,
                1,
                json!({
                    "model_type": "qwen3", "head_dim": 32, "architectures": ["Qwen3Model"],
                }),
            ),
            "bert" => (
                tokenizers::bert(),
                Dtype::F32,
                1,
                json!({
                    "model_type": "bert", "architectures": ["BertModel"], "num_key_value_heads": null,
                }),
            ),
            _ => return None,
        };
        let mut this = Self::default();
        this.edit(
            "config.json",
            json!({
                // Real models have a few more rows than tokens, too.
                "vocab_size": tokenizer.size.next_multiple_of(32),
                "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
                "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512,
            }),
        );
        this.edit("config.json", config);
        this.edit("tokenizer.json", tokenizer.json);
        this.edit("tokenizer_config.json", tokenizer.settings);
        let weights = tensors::files(&this.json("config.json"), dtype, shards);
        this.files.extend(weights);
        match name {
            "qwen3-embedding" => this.add_pooling("pooling_mode_lasttoken"),
            "bert" => this.add_pooling("pooling_mode_cls_token"),
            _ => {}
        }
        Some(this)
    }

    /// An Idefics3 around the `llama3` model, as transformers 4 saves it.
    pub fn seeing() -> Self {
        let mut this = Self::named("llama3").expect("a known name");
        let config = json!({
            "model_type": "idefics3", "text_config": this.json("config.json"),
            "vision_config": {
                "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1,
                "num_attention_heads": 2, "image_size": 32, "patch_size": 8,
            },
        });
        this.files.extend(tensors::files(&config, Dtype::F16, 1));
        this.files
            .insert("config.json".into(), config.to_string().into());
        this.edit(
            "preprocessor_config.json",
            json!({
                "image_mean": [0.5, 0.5, 0.5], "image_std": [0.25, 0.25, 0.25],
                "size": { "longest_edge": 64 }, "max_image_size": { "longest_edge": 32 },
            }),
        );
        this
    }

    /// The contents of a JSON file, or null.
    pub fn json(&self, file: &str) -> Value {
        self.files.get(file).map_or(Value::Null, |bytes| {
            serde_json::from_slice(bytes).expect("JSON")
        })
    }

    /// Puts an object's keys into a JSON file, over any that it has. Other values replace the file.
    pub fn edit(&mut self, file: &str, change: Value) {
        let merged = match (self.json(file), change) {
            (Value::Object(old), Value::Object(new)) => old.into_iter().chain(new).collect(),
            (_, change) => change,
        };
        self.files.insert(
            file.to_owned(),
            serde_json::to_vec_pretty(&merged).expect("JSON"),
        );
    }

    /// Writes the files into a folder, which it creates.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        self.files.iter().try_for_each(|(name, bytes)| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, bytes)
        })
    }

    fn add_pooling(&mut self, mode: &str) {
        self.edit(
            "modules.json",
            json!([
                { "path": "", "type": "sentence_transformers.models.Transformer" },
                { "path": "1_Pooling", "type": "sentence_transformers.models.Pooling" },
            ]),
        );
        self.edit(
            "1_Pooling/config.json",
            json!({ mode: true, "pooling_mode_mean_tokens": false }),
        );
        self.edit("sentence_bert_config.json", json!({ "max_seq_length": 96 }));
    }
}
