//! Imported models against what transformers computes from the same files.

use llama_hip::{GenerateOptions, Model, ModelInfo, Token};
use serde::Deserialize;
use tests::Finished;

use crate::import::{Saved, hf_model};

#[derive(Deserialize)]
struct Expected {
    text: String,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    tokens: Vec<Token>,
    #[serde(default)]
    logprobs: Vec<(Token, f32)>,
    #[serde(default)]
    embedding: Vec<f32>,
}

fn expected(name: &str) -> (String, Case) {
    let Expected { text, cases } =
        serde_json::from_str(include_str!("../../reference/checkpoints.json")).unwrap();
    (
        text,
        cases.into_iter().find(|case| case.name == name).unwrap(),
    )
}

fn load(saved: &Saved, suffix: &str) -> Model {
    crate::load(saved.source(suffix))
}

/// The largest difference in log-probability among transformers' likeliest next tokens.
fn logprob_error(name: &str, suffix: &str) -> f32 {
    let ((text, case), saved) = (expected(name), Saved::new(&hf_model(name)));
    let options = GenerateOptions::new()
        .temperature(0.0)
        .max_tokens(1)
        .logprobs(100);
    let output = load(&saved, suffix).complete(&text, &options).output();
    assert_eq!(output.prompt_tokens, case.tokens, "{name}");
    let found = |token| {
        output.logprobs[0]
            .top
            .iter()
            .find(|top| top.0 == token)
            .map_or(f32::NEG_INFINITY, |top| top.1)
    };
    let errors = case
        .logprobs
        .iter()
        .map(|&(token, logprob)| (found(token) - logprob).abs());
    let error = errors.max_by(f32::total_cmp).unwrap();
    println!("{name}{suffix}: log-probabilities within {error}");
    error
}

#[test]
fn llama_and_qwen_give_the_same_tokens_and_probabilities() {
    for name in ["llama3", "llama2", "qwen2", "qwen3"] {
        assert!(logprob_error(name, "") < 0.02, "{name}");
    }
}

#[test]
fn bert_and_qwen_give_the_same_embeddings() {
    for name in ["bert", "qwen3-embedding"] {
        let ((text, case), saved) = (expected(name), Saved::new(&hf_model(name)));
        let embeddings = load(&saved, "").embed([text]).unwrap();
        assert_eq!(embeddings.usage.prompt_tokens, case.tokens.len(), "{name}");
        let cosine = tests::cosine(&embeddings.vectors[0], &case.embedding);
        println!("{name}: cosine {cosine}");
        assert!(cosine > 0.9999, "{name}: {cosine}");
    }
}

#[test]
fn other_formats_stay_close() {
    for (suffix, tolerance) in [(":f32", 0.02), (":BF16", 0.2), (":q8_0", 0.4)] {
        assert!(logprob_error("llama3", suffix) < tolerance, "{suffix}");
    }
}

#[test]
fn quantising_shrinks_a_model_that_still_runs() {
    let saved = Saved::new(&hf_model("qwen2"));
    let size = |suffix| {
        ModelInfo::read(saved.source(suffix).fetch().unwrap())
            .unwrap()
            .weight_bytes()
    };
    assert!(
        [":Q4_K_M", ":Q8_0", ":F16", ":F32"]
            .map(size)
            .is_sorted_by(|smaller, larger| smaller < larger)
    );
    let output = load(&saved, ":Q4_K_M").complete(
        "Hello",
        &GenerateOptions::new().max_tokens(4).ignore_end(true),
    );
    assert_eq!(output.output().tokens.len(), 4);
}

/// Its positions start after the padding token's.
#[test]
fn an_xlm_roberta_gives_the_vector_of_transformers() {
    const START: [f32; 8] = [
        0.0205, -0.0262, -0.1962, 0.0423, -0.0382, -0.0207, -0.2093, -0.0185,
    ];
    let mut roberta = hf_model("bert");
    let config = serde_json::json!({"model_type": "xlm-roberta", "architectures": ["XLMRobertaModel"], "pad_token_id": 1});
    roberta.edit("config.json", config);
    let vectors = load(&Saved::new(&roberta), "")
        .embed(["the cat sat"])
        .unwrap();
    let is_near = vectors.vectors[0]
        .iter()
        .zip(START)
        .all(|(found, expected)| (found - expected).abs() < 2e-3);
    assert!(is_near, "{vectors:?}");
}
