//! Reranking, multilingual vectors, prompts and shortened vectors.

use llama_hip::{EmbedOptions, Error, RerankOptions, TextKind};
use serde::Deserialize;
use tests::{Synthetic, real};

use crate::support::{largest_difference, load, load_file, message};

#[derive(Deserialize)]
struct Reference {
    multilingual_model: String,
    rerank_model: String,
    multilingual: Vec<Embedded>,
    rerank: Vec<Ranked>,
}

#[derive(Deserialize)]
struct Embedded {
    text: String,
    vector: Vec<f32>,
}

#[derive(Deserialize)]
struct Ranked {
    query: String,
    texts: Vec<String>,
    scores: Vec<f32>,
}

fn reference() -> Reference {
    serde_json::from_str(include_str!("../../reference/retrieval.json")).unwrap()
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn real_scores_are_those_of_transformers() {
    let reference = reference();
    let model = load_file(real::fetch(&reference.rerank_model));
    for Ranked {
        query,
        texts,
        scores,
    } in &reference.rerank
    {
        let ranking = model.rerank(query, texts).unwrap();
        let difference = largest_difference(&ranking.scores, scores);
        println!("{difference}");
        assert!(difference < 0.05, "{:?}", ranking.scores);
        assert!(ranking.order.is_sorted_by(|&a, &b| scores[a] > scores[b]));
    }

    let long = "word ".repeat(600);
    let refused = model.rerank("query", ["short", &long]);
    assert!(matches!(
        refused,
        Err(Error::TooLong { index: Some(1), .. })
    ));
    let truncating = RerankOptions::new().truncate(true);
    let cut = model.rerank_with("query", [&long], &truncating).unwrap();
    assert_eq!(cut.usage.prompt_tokens, 512);
    assert!(message(model.rerank_with(&long, ["a"], &truncating)).contains("shorten the query"));
    assert!(model.rerank("query", [""; 0]).unwrap().scores.is_empty());
    assert!(message(model.embed(["a"])).contains("reranker"));
}

#[test]
fn real_multilingual_vectors_are_those_of_transformers() {
    let reference = reference();
    let model = load_file(real::fetch(&reference.multilingual_model));
    let texts = reference.multilingual.iter().map(|it| &it.text);
    let vectors = model.embed(texts).unwrap().vectors;
    for (found, Embedded { text, vector }) in vectors.iter().zip(&reference.multilingual) {
        println!("{}", cosine(found, vector));
        assert!(cosine(found, vector) > 0.999, "{text}");
    }
    assert!(message(model.rerank("a", ["b"])).contains("cross-encoder"));
}

#[test]
fn a_kind_of_text_gets_the_models_prompt_and_a_short_vector_is_normalised() {
    let model = load(&Synthetic::encoder().set("general.prompt.query", "ask "));
    let embed = |text, options: EmbedOptions| {
        model
            .embed_with([text], &options)
            .unwrap()
            .vectors
            .remove(0)
    };
    let [query, document] =
        [TextKind::Query, TextKind::Document].map(|kind| EmbedOptions::new().kind(kind));
    let plain = |text| embed(text, EmbedOptions::new());
    assert_eq!(embed("cat", query.clone()), plain("ask cat"));
    assert_eq!(embed("cat", query.prompt("find ")), plain("find cat"));
    assert_eq!(embed("cat", document), plain("cat"));

    let (short, whole) = (
        embed("cat", EmbedOptions::new().dimensions(8)),
        plain("cat"),
    );
    let length = cosine(&whole[..8], &whole[..8]).sqrt();
    assert!(
        largest_difference(
            &short,
            &Vec::from_iter(whole[..8].iter().map(|x| x / length))
        ) < 1e-6
    );
    for count in [0, 129] {
        let refused = model.embed_with(["cat"], &EmbedOptions::new().dimensions(count));
        assert!(message(refused).contains("from 1 to 128"));
    }
}
