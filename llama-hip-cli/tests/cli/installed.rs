//! `list`, `show`, `remove`, `serve --all` and `bundle --model`, in a home of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tests::{HfModel, Seeing, Synthetic};

use crate::command::{Finish, llama_hip};
use crate::serve::server::Server;

struct Home(TempDir);

impl Home {
    /// With a folder that has been imported, and the model `tiny` of Ollama.
    fn new() -> Self {
        let home = Self(TempDir::with_prefix("我的 home").unwrap());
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

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn command(&self, subcommand: &str) -> Command {
        let mut command = llama_hip(subcommand);
        let folders = [
            ("HF_HUB_CACHE", "hub"),
            ("LLAMA_HIP_CACHE", "cache"),
            ("OLLAMA_MODELS", "ollama"),
        ];
        command.envs(folders.map(|(variable, name)| (variable, self.path(name))));
        command
    }
}

#[test]
fn what_is_listed_can_be_shown_served_and_unless_it_is_ollamas_removed() {
    let home = Home::new();
    let list = || home.command("list").with(&["--json"]).json()["models"].take();
    let (import, ollama) = (list()[0].take(), list()[1].take());
    assert_eq!(
        [&import["origin"], &ollama["name"]],
        ["import", "ollama:tiny:latest"]
    );
    let (name, path) = (
        import["name"].as_str().unwrap(),
        Path::new(import["path"].as_str().unwrap()),
    );
    assert_eq!(import["bytes"], path.metadata().unwrap().len());
    assert!(home.command("list").with(&[""; 0]).text().contains(name));

    let shown = home.command("show").with(&[name, "--json"]).json();
    assert_eq!(
        [&shown["architecture"], &shown["quantization"]],
        ["llama", "F16"]
    );
    assert!(
        home.command("show")
            .with(&["ollama:tiny"])
            .text()
            .contains("completion, vision")
    );
    home.command("show")
        .with(&["hf:owner/absent"])
        .fails_with("pull");

    let server = Server::spawn(home.command("serve").args(["--all", "--threads=1"]));
    assert_ne!(server.ask("tiny"), server.ask(name));
    drop(server);

    home.command("remove")
        .with(&["ollama:tiny"])
        .fails_with("ollama rm");
    assert!(
        home.command("remove")
            .with(&[name, "--dry-run"])
            .text()
            .contains("would free")
            && path.exists()
    );
    assert!(
        home.command("remove")
            .with(&[home.path("mine")])
            .text()
            .starts_with("freed ")
    );
    assert_eq!(list(), json!([ollama]));
    assert!(!path.exists() && home.path("mine/config.json").exists());
}

#[test]
fn a_bundle_takes_a_model_and_its_projector_along() {
    let (home, program) = (Home::new(), env!("CARGO_BIN_EXE_llama-hip"));
    let bundle = || {
        home.command("bundle")
            .args([program, "--model=ollama:tiny", "--out"])
            .with(&[home.path("dist")])
    };
    let bundled = bundle().text().trim_end().to_owned();
    let shown = Command::new(bundled)
        .args(["show", "--json"])
        .arg(home.path("dist/models/ollama-tiny.gguf"))
        .output();
    let shown: serde_json::Value = serde_json::from_slice(&shown.unwrap().stdout).unwrap();
    assert_eq!(shown["abilities"], json!(["completion", "vision"]));
    home.command("bundle")
        .args([
            program,
            "--model=ollama:tiny",
            "--model=ollama:tiny",
            "--out",
        ])
        .with(&[home.path("dist")])
        .fails_with("cannot be models");
}
