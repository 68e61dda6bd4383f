use llama_hip::Source;
use tests::{Rng, Synthetic};

use crate::assert_refused;

fn canonical(name: &str) -> String {
    Source::parse(name).unwrap().to_string()
}

#[test]
fn a_name_means_the_same_however_it_is_typed() {
    for name in [
        "HF:o/r:Q8_0",
        " hf:o/r:Q8_0\r\n",
        "\"hf:o/r:Q8_0\"",
        "hf://o/r/:Q8_0",
        "hf: o\\r : Q8_0",
    ] {
        assert_eq!(canonical(name), "hf:o/r:Q8_0", "{name:?}");
    }
    assert_eq!(canonical("Ollama:qwen3"), "ollama:qwen3:latest");
}

#[test]
fn an_address_on_the_hub_is_a_name() {
    for (name, meaning) in [
        ("https://huggingface.co/o/r", "hf:o/r"),
        ("'HTTP://www.HuggingFace.co/o/r/?library=x#usage'", "hf:o/r"),
        ("huggingface.co/o/r.git", "hf:o/r"),
        ("hf.co/o/r:Q8_0", "hf:o/r:Q8_0"),
        ("hf.co/o/r:latest", "hf:o/r"),
        ("hf:hf.co/o/r@v1", "hf:o/r@v1"),
        ("hf.co/o/r/tree/main", "hf:o/r"),
        ("hf.co/o/r/tree/v1/Q8_0", "hf:o/r@v1:Q8_0"),
        ("hf.co/o/r/blob/main/model.safetensors", "hf:o/r"),
        ("hf.co/o/r?show_file_info=a%2Fm.gguf", "hf:o/r/a/m.gguf"),
        (
            "https://hf.co/o/r/resolve/main/a/%E6%A8%A1%20.gguf?download=true",
            "hf:o/r/a/模 .gguf",
        ),
        (
            "hf.co/o/r/blob/refs%2Fpr%2F3/m.gguf",
            "hf:o/r@refs%2Fpr%2F3/m.gguf",
        ),
        ("hf://o/r@refs/pr/3/m.gguf", "hf:o/r@refs%2Fpr%2F3/m.gguf"),
        ("hf:o/r@feature/x:Q8_0", "hf:o/r@feature/x:Q8_0"),
        ("hf:o/r@main", "hf:o/r"),
        ("ollama:hf.co/o/r:Q8_0", "ollama:hf.co/o/r:Q8_0"),
    ] {
        assert_eq!(canonical(name), meaning, "{name:?}");
    }
}

#[test]
fn a_malformed_name_gets_the_right_form() {
    for name in [
        "hf:",
        "hf:repo",
        "hf:a/b/c",
        "hf:../b",
        "hf:a/b:",
        "hf:a/b?x",
        "hf:a--b/c",
        "hf:a/b@",
        "hf:a/b@../c",
        "hf:a/b@%2E%2E%2Fc",
        "hf:a/b/../c.gguf",
        "hf:a/b/c.gguf:Q8_0",
        "https://huggingface.co/a",
        "https://huggingface.co/datasets/a/b",
        "https://huggingface.co/a/b/discussions/1",
        "https://huggingface.co.example/a/b",
    ] {
        assert_refused(Source::parse(name), "fix: write hf:OWNER/REPO[:QUANT]");
    }
    for name in ["ollama:", "ollama:a:../b", "ollama:../a", "ollama:a/b/c/d"] {
        assert_refused(Source::parse(name), "fix: write ollama:NAME[:TAG]");
    }
    assert_refused(Source::parse(" "), "not the name of a model");
}

#[test]
fn a_path_is_never_taken_for_a_name() {
    for path in [
        "owner/repo",
        "./hf:a/b",
        r"C:\models\a.gguf",
        "models/a:Q8_0",
        "hf",
        "ollama",
    ] {
        assert_refused(
            Source::parse(path).unwrap().fetch(),
            &format!("there is no file {path}"),
        );
    }
}

#[test]
fn a_path_may_hold_any_script_and_come_in_quotes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("我的 模型.GGUF");
    Synthetic::llama().write(&path).unwrap();
    assert_eq!(Source::parse(&path).unwrap().fetch().unwrap(), path);
    assert_eq!(
        Source::parse(format!("\"{}\" ", path.display()))
            .unwrap()
            .fetch()
            .unwrap(),
        path
    );
    assert_eq!(Source::parse(folder.path()).unwrap().fetch().unwrap(), path);
    std::fs::remove_file(path).unwrap();
    assert_refused(
        Source::parse(folder.path()).unwrap().fetch(),
        "a folder without a config.json",
    );
}

#[test]
fn whatever_parses_as_a_name_prints_as_one_that_stays_in_its_folder() {
    let parts = [
        "a", "B", "7", "/", "/", ":", ".", "..", "-", "\\", " ", "\0", "模", "%2e", "?", "@",
        "%2F", "m.gguf",
    ];
    let mut rng = Rng::new(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut name = rng
            .pick(&["hf:", "hf:a/", "hf:a/b", "hf.co/a/b/blob/", "ollama:"])
            .to_string();
        (0..rng.below(6)).for_each(|_| name += *rng.pick(&parts));
        let Ok(printed) = Source::parse(&name).map(|source| source.to_string()) else {
            continue;
        };
        assert_eq!(canonical(&printed), printed, "{name:?}");
        let model = printed.split(':').nth(1).unwrap().replace("%2F", "/");
        assert!(
            model
                .split('/')
                .all(|word| !word.is_empty() && !word.starts_with('.')),
            "{name:?}"
        );
        accepted += 1;
    }
    assert!(accepted > 200);
}
