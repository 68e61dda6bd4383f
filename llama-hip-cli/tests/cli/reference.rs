//! The command gives what transformers gives.

use serde_json::json;
use tests::{cosine, minilm, reference, smollm2};

use crate::command::{Finish, greedy, llama_hip};

#[test]
fn tokens_match() {
    for case in reference().tokenize {
        let ended = llama_hip("tokenize").fed(&[smollm2()], &case.text);
        assert_eq!(ended.json(), json!(case.tokens), "{}", case.text);
    }
}

#[test]
fn greedy_completions_and_chats_match() {
    let reference = reference();
    let completions = (reference.complete.into_iter()).map(|case| {
        (
            Some("--raw"),
            case.prompt,
            case.prompt_tokens,
            case.tokens,
            case.text,
        )
    });
    let chats = (reference.chat.into_iter())
        .map(|case| (None, case.user, case.prompt_tokens, case.tokens, case.text));
    for (raw, prompt, prompt_tokens, tokens, text) in completions.chain(chats) {
        let limit = format!("--max-tokens={}", tokens.len());
        let ended = greedy("run", &smollm2())
            .args(raw)
            .with(&["--json", &limit, &prompt]);
        let answer = ended.json();
        assert_eq!(answer["prompt_tokens"], json!(prompt_tokens), "{prompt}");
        assert_eq!(
            (&answer["tokens"], &answer["text"]),
            (&json!(tokens), &json!(text))
        );
    }
}

#[test]
fn embeddings_match() {
    let cases = reference().embed;
    let texts: Vec<_> = cases.iter().map(|case| &case.text).collect();
    let ended = llama_hip("embed")
        .arg(minilm())
        .arg("--threads=1")
        .with(&texts);
    let vectors: Vec<Vec<f32>> = serde_json::from_value(ended.json()).unwrap();
    assert_eq!(vectors.len(), cases.len());
    for (vector, case) in vectors.iter().zip(&cases) {
        assert!(cosine(vector, &case.vector) >= 0.999, "{}", case.text);
        assert!((vector.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-4);
    }
}
