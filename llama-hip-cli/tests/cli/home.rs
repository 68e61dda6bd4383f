//! Caches of a test's own, with no hub.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tests::{HfModel, Seeing, Synthetic};

use crate::command::{Finish, llama_hip};

pub struct Home(TempDir);

impl Home {
    pub fn empty() -> Self {
        Self(TempDir::with_prefix("我的 home").unwrap())
    }

    /// Leaves the model as a download of `hf:REPOSITORY:Q8_0` would.
    pub fn download(&self, repository: &str, model: &Synthetic) {
        let folder = format!("hub/models--{}", repository.replace('/', "--"));
        self.write(&format!("{folder}/refs/main"), b"0");
        self.write(
            &format!("{folder}/snapshots/0/m-Q8_0.gguf"),
            &model.gguf().bytes(),
        );
    }

    /// With a folder that has been imported, and the model `tiny` of Ollama.
    pub fn new() -> Self {
        let home = Self::empty();
        HfModel::named("llama3")
            .unwrap()
            .write(&home.path("mine"))
            .unwrap();
        home.command("pull").with(&[home.path("mine")]).text();

        let seeing = Seeing::at_once(Synthetic::llama());
        let layers = [("model", seeing.model, "1"), ("projector", seeing.projector, "2")].map(|(kind, gguf, digit)| {
            home.write(&format!("ollama/blobs/sha256-{}", digit.repeat(64)), &gguf.bytes());
            json!({"mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{}", digit.repeat(64))})
        });
        let manifest = json!({"schemaVersion": 2, "layers": layers}).to_string();
        home.write(
            "ollama/manifests/registry.ollama.ai/library/tiny/latest",
            manifest.as_bytes(),
        );
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = llama_hip(subcommand);
        let folders = [
            ("HF_HUB_CACHE", "hub"),
            ("LLAMA_HIP_CACHE", "cache"),
            ("OLLAMA_MODELS", "ollama"),
        ];
        command.envs(folders.map(|(variable, name)| (variable, self.path(name))));
        command.env("HF_HUB_OFFLINE", "1");
        command
    }
}
