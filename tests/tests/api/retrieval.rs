//! Reranking, multilingual vectors, prompts and shortened vectors.

use llama_hip::{EmbedOptions, Error, Model, RerankOptions, TextKind};
use serde::Deserialize;
use tests::{Gguf, Synthetic, real};

use crate::support::{largest_difference, load, load_file, message, on_cpu};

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
        for (score, relevance) in ranking.scores.iter().zip(&ranking.relevance) {
            assert!((1.0 / (1.0 + (-score).exp()) - *relevance as f32).abs() < 1e-6);
        }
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
    assert!(model.rerank("query", [""; 0]).unwrap().scores.is_empty());
    assert!(message(model.embed(["a"])).contains("reranker"));
}

#[test]
fn a_long_query_is_cut_before_a_shorter_text() {
    let model = load_file(real::fetch(&reference().rerank_model));
    let query = |words: usize| format!("river in paris {}", "the ".repeat(words - 3));
    let texts = ["the seine is the river in paris", "cats sleep a lot"];
    let truncating = RerankOptions::new().truncate(true);
    let cut = model.rerank_with(&query(508), texts, &truncating).unwrap();
    assert_eq!(cut.token_counts, [512, 512]);
    // Each word is a token, and the frame has three.
    let fitting = [(query(502), texts[0]), (query(505), texts[1])];
    let whole = model.rerank_pairs(fitting, &RerankOptions::new()).unwrap();
    assert_eq!(cut.scores, whole.scores);
    assert!(cut.scores[0] > cut.scores[1] + 1.0, "{:?}", cut.scores);
}

/// `gguf` with a head that gives these labels.
fn reranker(mut gguf: Gguf, architecture: &str, labels: &[&str]) -> Model {
    let mut head = gguf.tensor("blk.0.attn_q.weight").clone();
    (head.name, head.shape[1]) = ("cls.output.weight".into(), labels.len());
    gguf.tensors.push(head);
    gguf.set(&format!("{architecture}.pooling_type"), 4u32);
    let key = format!("{architecture}.classifier.output_labels");
    gguf.set(&key, labels.to_vec());
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    gguf.write(&file).unwrap();
    on_cpu().mmap(false).load(&*file).unwrap()
}

fn qwen3_reranker(labels: &[&str]) -> Model {
    let mut gguf = Synthetic::llama().layers(1).context_length(64).gguf();
    let rename = |(key, value): (String, _)| (key.replace("llama.", "qwen3."), value);
    gguf.metadata = gguf.metadata.into_iter().map(rename).collect();
    gguf.set("general.architecture", "qwen3");
    let template = "<|im_start|>Q: {query}\nD: {document}<|im_end|>";
    gguf.set("tokenizer.chat_template.rerank", template);
    for name in ["q", "k"] {
        let mut norm = gguf.tensor("blk.0.attn_norm.weight").clone();
        (norm.name, norm.shape) = (format!("blk.0.attn_{name}_norm.weight"), vec![64]);
        gguf.tensors.push(norm);
    }
    reranker(gguf, "qwen3", labels)
}

#[test]
fn a_head_that_gives_probabilities_gets_no_sigmoid() {
    let [yes, no] = [["yes", "no"], ["no", "yes"]]
        .map(|labels| qwen3_reranker(&labels).rerank("a cat", ["a dog"]).unwrap());
    assert_eq!(yes.relevance[0], f64::from(yes.scores[0]));
    assert!((yes.relevance[0] + no.relevance[0] - 1.0).abs() < 1e-6);
    assert!(message(qwen3_reranker(&["yes"]).rerank("a", ["b"])).contains("one label"));
}

#[test]
fn a_head_with_two_logits_is_scored_by_its_relevant_label() {
    let [first, second] = [["relevant", "other"], ["other", "relevant"]].map(|labels| {
        let model = reranker(Synthetic::encoder().gguf(), "bert", &labels);
        model.rerank("a cat", ["a dog"]).unwrap()
    });
    assert!(first.scores[0] != 0.0 && (first.scores[0] + second.scores[0]).abs() < 1e-5);
    assert!((first.relevance[0] + second.relevance[0] - 1.0).abs() < 1e-6);
}

#[test]
fn a_template_is_tokenized_whole_and_its_longer_text_is_cut_first() {
    let model = qwen3_reranker(&["yes", "no"]);
    let count = |query: &str, text: &str| {
        let prompt = format!("<|im_start|>Q: {query}\nD: {text}<|im_end|>");
        model.tokenize_markup(&prompt).unwrap().len()
    };
    let ranking = model.rerank("{document}", ["the cat"]).unwrap();
    assert_eq!(ranking.token_counts, [count("{document}", "the cat")]);

    let (long, truncating) = ("7".repeat(200), RerankOptions::new().truncate(true));
    let fitting = &long[..64 - count("", "the cat")];
    let cut = model.rerank_with(&long, ["the cat"], &truncating).unwrap();
    assert_eq!(
        cut.scores,
        model.rerank(fitting, ["the cat"]).unwrap().scores
    );
    let both = model.rerank_with(&long, ["猫".repeat(99)], &truncating);
    assert!((62..=64).contains(&both.unwrap().token_counts[0]));
    assert!(message(model.rerank(&long, ["a"])).contains("ask for truncation"));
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
