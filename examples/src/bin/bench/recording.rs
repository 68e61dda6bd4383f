//! A real model's run, which a model of random weights can repeat.

use std::path::Path;

use llama_hip::Token;
use serde::Deserialize;

use crate::result::Result;

#[derive(Deserialize)]
pub struct Recording {
    #[serde(skip)]
    pub name: String,
    pub prompt_tokens: Vec<Token>,
    pub tokens: Vec<Token>,
}

impl Recording {
    pub fn read(path: &str) -> Result<Self> {
        let stem = Path::new(path).file_stem().unwrap_or_default();
        Ok(Self {
            name: stem.display().to_string(),
            ..serde_json::from_slice(&std::fs::read(path)?)?
        })
    }

    pub fn length(&self) -> usize {
        self.prompt_tokens.len() + self.tokens.len()
    }
}
