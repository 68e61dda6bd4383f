use std::fs;
use std::path::{Path, PathBuf};

use llama_hip::{ChatOptions, GenerateOptions, Message, Model, Source, SourceError};
use serde_json::json;
use tempfile::TempDir;
use tests::{Finished, Synthetic};

use crate::hub::GGUF;
use crate::hub_server::sha256;
use crate::probe::Probe;
use crate::{assert_refused, complete, load};

const QWEN: &str = "registry.ollama.ai/library/qwen3/latest";

fn blob(store: &Path) -> PathBuf {
    store
        .join("blobs")
        .join(format!("sha256-{}", sha256(&GGUF)))
}

/// Stores a manifest with a template layer and these others, which are all the tiny model.
fn pull(store: &Path, manifest: &str, kinds: &[&str]) {
    let layer = |kind, digest| json!({ "mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{digest}") });
    let mut layers = vec![layer("template", sha256(b""))];
    layers.extend(kinds.iter().map(|kind| layer(kind, sha256(&GGUF))));
    let manifest_json = json!({ "schemaVersion": 2, "layers": layers }).to_string();
    for (path, bytes) in [
        (
            store.join("manifests").join(manifest),
            manifest_json.as_bytes(),
        ),
        (blob(store), &GGUF),
    ] {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn fetch(store: &TempDir, name: &str) -> Result<PathBuf, SourceError> {
    Source::parse(format!("ollama:{name}"))?
        .ollama_store(store.path())
        .fetch()
}

#[test]
fn each_form_of_name_finds_its_blob() {
    for (name, manifest) in [
        ("qwen3", QWEN),
        (
            "Qwen3:8B-q4_k_m",
            "registry.ollama.ai/library/qwen3/8b-q4_K_M",
        ),
        ("someone/tuned:v2", "registry.ollama.ai/someone/tuned/v2"),
        ("hf.co/Owner/Repo-GGUF:Q8_0", "hf.co/Owner/Repo-GGUF/Q8_0"),
    ] {
        let store = tempfile::tempdir().unwrap();
        pull(store.path(), manifest, &["model"]);
        assert_eq!(fetch(&store, name).unwrap(), blob(store.path()));
    }
}

/// Gives the name `qwen3` this manifest in the newer layout.
fn tag_v2(store: &Path, manifest: &serde_json::Value) {
    let folder = store.join("manifests-v2/ollama.com/library/qwen3");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("latest"), manifest.to_string()).unwrap();
}

fn add_blob(store: &Path, bytes: &[u8]) -> (String, PathBuf) {
    let path = store
        .join("blobs")
        .join(format!("sha256-{}", sha256(bytes)));
    fs::write(&path, bytes).unwrap();
    (format!("sha256:{}", sha256(bytes)), path)
}

#[test]
fn the_newer_layout_comes_first_and_its_lists_give_the_llama_cpp_weights() {
    let store = tempfile::tempdir().unwrap();
    pull(store.path(), QWEN, &["model"]);
    assert_eq!(
        fetch(&store, "ollama.com/library/qwen3").unwrap(),
        blob(store.path())
    );
    let [(ggml, ggml_weights), (llama, llama_weights)] = [2, 3].map(|seed| {
        let (digest, path) = add_blob(store.path(), &Synthetic::llama().seed(seed).gguf().bytes());
        let layer = json!({ "mediaType": "application/vnd.ollama.image.model", "digest": digest });
        (json!({ "layers": [layer] }), path)
    });
    tag_v2(store.path(), &ggml);
    for name in ["Qwen3", "registry.ollama.ai/library/qwen3"] {
        assert_eq!(fetch(&store, name).unwrap(), ggml_weights);
    }

    let (digest, pulled) = add_blob(store.path(), llama.to_string().as_bytes());
    let mlx = json!({ "runner": "mlx", "digest": format!("sha256:{}", sha256(b"")) });
    let inline = json!({ "runner": "ggml", "layers": ggml["layers"] });
    let list = json!([mlx, inline, { "runner": "llamacpp", "digest": digest }]);
    tag_v2(store.path(), &json!({ "manifests": list }));
    assert_eq!(fetch(&store, "qwen3").unwrap(), llama_weights);
    fs::remove_file(pulled).unwrap();
    assert_eq!(fetch(&store, "qwen3").unwrap(), ggml_weights);
    tag_v2(store.path(), &json!({ "manifests": [mlx] }));
    assert_refused(fetch(&store, "qwen3"), "no local GGUF weights");
}

/// The tiny model, created with these layers.
fn created(store: &TempDir, layers: &[(&str, String)]) -> Source {
    pull(store.path(), QWEN, &["model"]);
    let layer = |kind: &str, bytes: &[u8]| {
        let (digest, _) = add_blob(store.path(), bytes);
        json!({ "mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": digest })
    };
    let layers = layers
        .iter()
        .map(|(kind, text)| layer(kind, text.as_bytes()));
    let layers: Vec<_> = layers.chain([layer("model", &GGUF)]).collect();
    tag_v2(store.path(), &json!({ "layers": layers }));
    Source::parse("ollama:qwen3")
        .unwrap()
        .ollama_store(store.path())
}

#[test]
fn a_modelfiles_parameters_apply_where_the_caller_sets_none() {
    let store = tempfile::tempdir().unwrap();
    let with = |params: serde_json::Value| created(&store, &[("params", params.to_string())]);
    let (plain, unset) = (load(created(&store, &[])), GenerateOptions::new);
    let stated = json!({
        "temperature": 2, "top_k": 9, "top_p": 0.9, "min_p": 0.01, "seed": 7, "num_predict": 24,
        "repeat_penalty": 1.5, "repeat_last_n": 8, "presence_penalty": 1, "frequency_penalty": 0.5,
        "num_ctx": 300, "num_gpu": 1, "mirostat": 0,
    });
    let same = (unset()
        .temperature(2.0)
        .top_k(9)
        .top_p(0.9)
        .min_p(0.01)
        .seed(7))
    .max_tokens(24)
    .repeat_penalty(1.5)
    .penalty_window(8)
    .presence_penalty(1.0)
    .frequency_penalty(0.5);
    let model = load(with(stated));
    assert_eq!(model.context_size(), 300);
    let expected = complete(&plain, same.clone()).tokens;
    assert_eq!(complete(&model, unset()).tokens, expected);
    let own = complete(&model, unset().seed(8).max_tokens(30)).tokens;
    assert_eq!(own, complete(&plain, same.seed(8).max_tokens(30)).tokens);

    let greedy = || unset().temperature(0.0).max_tokens(40);
    let text = complete(&plain, greedy()).text;
    let (place, stop) = text
        .char_indices()
        .rfind(|it| it.1.is_ascii_graphic())
        .unwrap();
    let model = load(with(
        json!({ "stop": [stop], "num_ctx": 1 << 20, "num_predict": -1 }),
    ));
    assert_eq!(model.context_size(), plain.context_size());
    assert!(complete(&model, greedy()).text.len() <= place);
    assert_eq!(complete(&model, greedy().stop("never said")).text, text);

    assert_refused(with(json!({ "typical_p": 0.5 })).find(), "typical_p");
    assert_refused(with(json!({ "top_k": "many" })).find(), "expected i64");
}

#[test]
fn a_modelfiles_system_prompt_and_messages_go_before_a_chat() {
    let store = tempfile::tempdir().unwrap();
    let examples =
        json!([{ "role": "user", "content": "Ahoy?" }, { "role": "assistant", "content": "Arr." }]);
    let layers = [
        ("system", "你是海盗".to_owned()),
        ("messages", examples.to_string()),
    ];
    let plain = load(created(&store, &[]));
    let source = created(&store, &layers);
    assert_eq!(
        source.find().unwrap().info.defaults().system.as_deref(),
        Some("你是海盗")
    );
    let prompt = |model: &Model, messages: &[Message]| {
        let options = ChatOptions::new().generate(GenerateOptions::new().max_tokens(1));
        let mut chat = model.chat_with(options).unwrap();
        messages
            .iter()
            .for_each(|message| chat.push(message.clone()));
        let output = chat.send("Hi").output();
        assert_eq!(chat.messages().len(), messages.len() + 2);
        model.detokenize(&output.prompt_tokens).unwrap()
    };
    let led = |system| {
        [
            Message::system(system),
            Message::user("Ahoy?"),
            Message::assistant("Arr."),
        ]
    };
    let model = load(source);
    assert_eq!(prompt(&model, &[]), prompt(&plain, &led("你是海盗")));
    let own = [Message::system("Be brief")];
    assert_eq!(prompt(&model, &own), prompt(&plain, &led("Be brief")));
}

#[test]
fn the_store_is_where_ollama_models_says_or_else_at_home() {
    let home = tempfile::tempdir().unwrap();
    let store = home.path().join(".ollama").join("models");
    pull(&store, QWEN, &["model"]);
    let home_variable = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    for (variable, folder) in [("OLLAMA_MODELS", &*store), (home_variable, home.path())] {
        assert_eq!(
            Path::new(
                &Probe::fetching(&[(variable, &folder)])
                    .ask("ollama:qwen3")
                    .unwrap()
            ),
            blob(&store)
        );
    }
}

#[test]
fn what_the_store_cannot_give_is_named() {
    let store = tempfile::tempdir().unwrap();
    assert_refused(fetch(&store, "qwen3"), "ollama pull qwen3:latest");
    pull(store.path(), QWEN, &[]);
    assert_refused(fetch(&store, "qwen3"), "no local GGUF weights");
    pull(store.path(), QWEN, &["model", "adapter"]);
    assert_refused(fetch(&store, "qwen3"), "with an adapter");
    pull(store.path(), QWEN, &["model"]);
    assert_refused(fetch(&store, "qwen3:8b"), "ollama pull qwen3:8b");
    fs::write(blob(store.path()), &GGUF[..GGUF.len() / 2]).unwrap();
    assert_refused(fetch(&store, "qwen3"), "truncated");
    fs::remove_file(blob(store.path())).unwrap();
    assert_refused(fetch(&store, "qwen3"), "blob of its weights is missing");

    let escape = json!({ "layers": [{ "mediaType": "application/vnd.ollama.image.model", "digest": "sha256:/../x" }] });
    fs::write(
        store.path().join("manifests").join(QWEN),
        escape.to_string(),
    )
    .unwrap();
    assert_refused(fetch(&store, "qwen3"), "no SHA-256");
}
