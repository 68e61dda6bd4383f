//! The page at `/`.

use std::fs;
use std::process::Command;

use tests::{Seeing, Synthetic, TOOL_TEMPLATE, sign};

use super::server::Server;

const ANSWER: &str = "<think>\nA map from word to count will do.\n</think>\n\
    **Split** the text at whitespace, and count each word in a `HashMap`:\n\n\
    ```rust\nlet mut counts = HashMap::new();\nfor word in text.split_whitespace() {\n    \
    *counts.entry(word.to_lowercase()).or_insert(0) += 1;\n}\n```\n\n\
    | Map | Order | Lookup |\n|---|---|---|\n| `HashMap` | none | O(1) |\n| `BTreeMap` | alphabetical | O(log n) |\n\n\
    For text with punctuation, trim each word first.";
const MARKUP: &str = "<script>document.title=1</script> <img src=/y onerror=alert(2)> \
    ![a](https://example.test/a.png) [b](javascript:alert(3))";

#[test]
fn a_browser_gets_the_page_without_the_key_and_other_clients_what_they_did() {
    let server = Server::tiny(Synthetic::llama(), &["--api-key=k"]);
    let page = server.send("GET", "/", &[("Accept", "text/html,*/*")], b"");
    assert!(page.status == 200 && page.body.starts_with("<!doctype html>"));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    assert_eq!(server.get("/page/main.js").status, 200);
    for path in ["/", "/page/", "/page/../v1/models"] {
        server.get(path).is_refused(401, "API key");
    }
    let plain = server.send("GET", "/", &[("x-api-key", "k")], b"");
    assert_eq!(plain.body, "llama-hip is running");
}

#[test]
#[ignore = "needs Chromium, and Node.js with playwright-core in NODE_PATH"]
fn the_page_works_in_a_browser() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let scripted = Synthetic::saying(ANSWER)
        .after("Edited", "You changed it.")
        .after("Markup", MARKUP);
    let seeing = Seeing::at_once(Synthetic::llama());
    fs::create_dir(path("sees")).unwrap();
    for (name, bytes) in [
        (
            "scripted.gguf",
            scripted.chat_template(TOOL_TEMPLATE).gguf().bytes(),
        ),
        (
            "other.gguf",
            Synthetic::saying("Another model speaks.").gguf().bytes(),
        ),
        (
            "endless.gguf",
            Synthetic::llama().context_length(1 << 17).gguf().bytes(),
        ),
        ("encoder.gguf", Synthetic::encoder().gguf().bytes()),
        ("broken.gguf", b"just some notes".into()),
        ("sees/model.gguf", seeing.model.bytes()),
        ("sees/mmproj-F16.gguf", seeing.projector.bytes()),
        ("sign.png", sign("STOP", [220, 0, 0])),
    ] {
        fs::write(path(name), bytes).unwrap();
    }

    let mut node = Command::new("node");
    node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/page"))
        .args([
            "--test",
            "--test-reporter=spec",
            "chat.test.mjs",
            "markdown.test.mjs",
        ])
        .env("LLAMA_HIP", env!("CARGO_BIN_EXE_llama-hip"))
        .env("MODELS", folder.path())
        .env_remove("LLAMA_HIP_API_KEY")
        .envs(["HF_HUB_CACHE", "LLAMA_HIP_CACHE", "OLLAMA_MODELS"].map(|name| (name, path(name))));
    #[cfg(target_os = "linux")]
    let stand_ins = crate::stand_in::Libraries::with(&["hip"]);
    #[cfg(target_os = "linux")]
    node.env("STAND_INS", stand_ins.path());
    assert!(node.status().unwrap().success());
}
