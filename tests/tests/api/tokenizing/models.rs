//! Models with vocabularies that show how a text was split.

use std::collections::BTreeSet;

use llama_hip::Model;
use tests::{Gguf, Synthetic};

use crate::support::on_cpu;

/// GGUF's token types.
pub const NORMAL: i32 = 1;
const CONTROL: i32 = 3;
pub const USER_DEFINED: i32 = 4;
const BYTE: i32 = 6;

/// One name for each list of patterns in llama.cpp's `llm_tokenizer_bpe`, and for each of its variants.
pub const PRETOKENIZERS: &str = "afmoe bailingmoe bloom chameleon dbrx deepseek-coder deepseek-llm \
    deepseek-v3 default domyn-small exaone-moe falcon flint gemma4 glm4 gpt-2 gpt-4o \
    granite-embed-multi-97m grok-2 jais-2 k2-horizon kimi-k2 laguna llama-bpe minicpm5 mmbert \
    nemotron-3.5-embed qwen2 qwen35 seed-coder smollm soprano spark2_5 superbpe tekken tekken-num3 \
    tiny_aya ufakzeka viking youtu";

/// What long runs are made of.
pub const RUNS: [&str; 12] = [
    "a", "A", "aB", "a ", "7", " ", "\n", "!", "中", "\u{301}", "😀", "\u{3000}",
];

/// `model` with more tokens of these types after its own.
pub fn with_tokens(model: &Synthetic, more: impl IntoIterator<Item = (String, i32)>) -> Gguf {
    let (mut gguf, mut tokens) = (model.gguf(), model.tokens());
    let mut types: Vec<_> = tokens.iter().map(|token| type_of(token)).collect();
    for (token, kind) in more {
        if !tokens.contains(&token) {
            tokens.push(token);
            types.push(kind);
        }
    }
    for tensor in &mut gguf.tensors {
        if matches!(&*tensor.name, "token_embd.weight" | "output.weight") {
            tensor.shape[1] = tokens.len();
        }
    }
    let scores: Vec<_> = (0..tokens.len()).map(|id| -(id as f32)).collect();
    gguf.set("tokenizer.ggml.scores", scores);
    gguf.set("tokenizer.ggml.tokens", tokens);
    gguf.set("tokenizer.ggml.token_type", types);
    gguf
}

fn type_of(synthetic_token: &str) -> i32 {
    match synthetic_token.as_bytes() {
        [b'<', b'0', b'x', ..] => BYTE,
        [b'<', .., b'>'] | [b'[', .., b']'] => CONTROL,
        _ => NORMAL,
    }
}

/// A byte-level vocabulary in which any byte that ends one of `fragments` merges with any that starts one,
/// unless the pre-tokenizer has parted them.
pub fn merging_pairs(fragments: &[&str], user_defined: &[&str]) -> Gguf {
    let model = Synthetic::llama().layers(1).width(64);
    let spellings = model.tokens();
    let spelt = |byte: fn(&[u8]) -> Option<&u8>| -> BTreeSet<_> {
        let bytes = fragments.iter().filter_map(|text| byte(text.as_bytes()));
        bytes.map(|&byte| &spellings[usize::from(byte)]).collect()
    };
    let (ends, starts) = (spelt(<[u8]>::last), spelt(<[u8]>::first));
    let merges: Vec<_> = ends
        .iter()
        .flat_map(|end| starts.iter().map(move |start| format!("{end} {start}")))
        .collect();
    let pairs = merges.iter().map(|merge| (merge.replace(' ', ""), NORMAL));
    let special = user_defined.iter().map(|&text| (text.into(), USER_DEFINED));
    let mut gguf = with_tokens(&model, pairs.chain(special));
    gguf.set("tokenizer.ggml.merges", merges);
    gguf
}

pub fn with(gguf: &Gguf, key: &str, value: &str) -> Gguf {
    let mut gguf = gguf.clone();
    gguf.set(key, value);
    gguf
}

pub fn load_gguf(gguf: &Gguf) -> Model {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    gguf.write(&file).unwrap();
    on_cpu().mmap(false).load(&*file).unwrap()
}

/// Runs `body` on the stack that Rust gives a thread, whatever `RUST_MIN_STACK` says.
pub fn on_a_usual_stack<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        thread.spawn_scoped(scope, body).unwrap().join().unwrap()
    })
}
