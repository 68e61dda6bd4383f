//! What transformers gives for the two real models, from `reference/transformers.json`.

#![allow(missing_docs, reason = "the fields are the file's keys")]

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Reference {
    pub chat_model: String,
    pub embed_model: String,
    pub tokenize: Vec<TokenizeCase>,
    pub complete: Vec<CompleteCase>,
    pub chat: Vec<ChatCase>,
    pub embed: Vec<EmbedCase>,
}

#[derive(Debug, Deserialize)]
pub struct TokenizeCase {
    pub text: String,
    pub tokens: Vec<u32>,
}

#[derive(Debug, Deserialize)]
pub struct CompleteCase {
    pub prompt: String,
    pub prompt_tokens: Vec<u32>,
    pub tokens: Vec<u32>,
    pub text: String,
}

#[derive(Debug, Deserialize)]
pub struct ChatCase {
    pub user: String,
    pub rendered: String,
    pub prompt_tokens: Vec<u32>,
    pub tokens: Vec<u32>,
    pub text: String,
}

#[derive(Debug, Deserialize)]
pub struct EmbedCase {
    pub text: String,
    pub vector: Vec<f32>,
}

/// The expected tokens, text and embeddings.
pub fn reference() -> Reference {
    serde_json::from_str(include_str!("../reference/transformers.json"))
        .expect("a valid reference file")
}

/// The cosine of the angle between two vectors.
pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len(), "the vectors differ in length");
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}
