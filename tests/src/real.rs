//! Real models, downloaded and imported into the user's caches on first use.

use std::path::PathBuf;
use std::sync::OnceLock;

use llama_hip::Source;

use crate::reference;

/// HuggingFaceTB/SmolLM2-135M-Instruct in F16.
pub fn smollm2() -> PathBuf {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| fetch(&reference().chat_model)).clone()
}

/// sentence-transformers/all-MiniLM-L6-v2 in F16, with mean pooling and a window of 256 tokens.
pub fn minilm() -> PathBuf {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| fetch(&reference().embed_model)).clone()
}

/// Any model on the hub, in F16.
pub fn fetch(repository: &str) -> PathBuf {
    let source = Source::parse(format!("hf:{repository}")).expect("a valid name");
    let cached = source.clone().offline(true).fetch();
    cached
        .or_else(|_| source.fetch())
        .unwrap_or_else(|error| panic!("this test needs {source}: {error}"))
}
