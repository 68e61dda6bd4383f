//! What a model's files say of it, without loading it.

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use crate::{Found, ModelInfo};

const RANK_POOLING: u32 = 4;

#[derive(Debug)]
pub struct Description {
    pub path: PathBuf,
    pub projector: Option<PathBuf>,
    /// Of all its files.
    pub bytes: u64,
    pub modified: SystemTime,
    pub template: Option<String>,
    pub info: ModelInfo,
}

impl Description {
    pub fn of(found: Found) -> io::Result<Self> {
        let Found {
            path,
            parts,
            projector,
            info,
        } = found;
        let sizes = parts
            .iter()
            .chain(&projector)
            .filter_map(|file| Some(file.metadata().ok()?.len()));
        Ok(Self {
            bytes: sizes.sum(),
            modified: path.metadata()?.modified()?,
            template: info.chat_template().map(Into::into),
            info,
            projector,
            path,
        })
    }

    pub fn quantization(&self) -> Option<&'static str> {
        self.info.quantization()
    }

    /// As in 135M or 8.0B.
    pub fn parameter_size(&self) -> String {
        match self.info.parameter_count() as f64 {
            count @ ..1e6 => format!("{:.0}K", count / 1e3),
            count @ ..1e9 => format!("{:.0}M", count / 1e6),
            count => format!("{:.1}B", count / 1e9),
        }
    }

    /// In Ollama's words, and by what its template mentions.
    pub fn capabilities(&self) -> Vec<&'static str> {
        let (info, embeds) = (&self.info, self.info.is_embedding_model());
        let mentions = |word| !embeds && self.template.iter().any(|text| text.contains(word));
        let ranks = info.pooling() == Some(RANK_POOLING);
        let fills_gaps = ["fim_pre", "prefix"].iter().any(|name| {
            info.get(&format!("tokenizer.ggml.{name}_token_id"))
                .is_some()
        });
        let all = [
            ("completion", !embeds),
            ("tools", mentions("tools")),
            ("thinking", mentions("think")),
            ("insert", fills_gaps),
            ("vision", self.projector.is_some()),
            ("embedding", embeds && !ranks),
            ("reranking", ranks),
        ];
        all.into_iter()
            .filter_map(|(name, has)| has.then_some(name))
            .collect()
    }
}
