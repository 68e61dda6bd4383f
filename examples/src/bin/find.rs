//! Finds the passage in a folder's texts that best answers a query: `find EMBEDDER RERANKER FOLDER QUERY`.

use std::fs;

use llama_hip::{EmbedOptions, Model, TextKind};
use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};

const PASSAGE_TOKENS: usize = 100;
const CANDIDATES: usize = 20;

struct Tokens<'a>(&'a Model);

impl ChunkSizer for Tokens<'_> {
    fn size(&self, text: &str) -> usize {
        self.0
            .tokenize(text)
            .map_or(usize::MAX, |tokens| tokens.len())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [embedder, reranker, folder, query] = &arguments[..] else {
        return Err("usage: find EMBEDDER RERANKER FOLDER QUERY".into());
    };
    let (embedder, reranker) = (Model::load(embedder)?, Model::load(reranker)?);

    let splitter =
        TextSplitter::new(ChunkConfig::new(PASSAGE_TOKENS).with_sizer(Tokens(&embedder)));
    let mut passages = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if let Ok(text) = fs::read_to_string(&path) {
            passages.extend(
                splitter
                    .chunks(&text)
                    .map(|text| (path.clone(), text.to_owned())),
            );
        }
    }

    // Vectors are quick and rough, and an application would keep them.
    let as_kind = |kind| EmbedOptions::new().kind(kind);
    let texts = passages.iter().map(|(_, text)| text);
    let vectors = embedder
        .embed_with(texts, &as_kind(TextKind::Document))?
        .vectors;
    let wanted = &embedder
        .embed_with([query], &as_kind(TextKind::Query))?
        .vectors[0];
    let cosine = |vector: &Vec<f32>| vector.iter().zip(wanted).map(|(a, b)| a * b).sum::<f32>();
    let mut nearest: Vec<_> = vectors.iter().map(cosine).zip(&passages).collect();
    nearest.sort_by(|a, b| b.0.total_cmp(&a.0));
    nearest.truncate(CANDIDATES);

    let ranking = reranker.rerank(query, nearest.iter().map(|(_, (_, text))| text))?;
    let (_, (path, text)) = nearest[*ranking.order.first().ok_or("the folder has no text")?];
    println!("{}\n{text}", path.display());
    Ok(())
}
