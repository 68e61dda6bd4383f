//! Seeded texts get the tokens that llama.cpp's own functions give them.
//!
//! `reference/tokenizers.json` holds digests of those. To renew it for another pin, empty
//! `core-tokenizer.cmake`, give [`on_a_usual_stack`] 1 GiB, and copy the digests that these tests then report.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use tests::{Gguf, Rng, Synthetic};

use super::models::{
    NORMAL, PRETOKENIZERS, RUNS, USER_DEFINED, load_gguf, merging_pairs, on_a_usual_stack, with,
    with_tokens,
};

const PRE: &str = "tokenizer.ggml.pre";

/// Between commas, something of each class that a pattern names.
const FRAGMENTS: &str = "a,s,A,Z,'s,'RE,',0,7,123, ,  ,\t,\n,\r\n,/,.,!,$,~,`,_,-,[,\\,(,é,Я,\u{301},ि,न,中,あ,한,ก,\
    。,！,…,\u{3000},\u{a0},٣,😀,𐐀,\u{200d},\u{1},<sentinel:12>,IMGIMG,ABZ";

/// These overlap, but none with another of its own length: llama.cpp leaves such a tie to `std::sort`.
const ADDED: [&str; 7] = ["  ", "    ", "\n\n\n", "<a>", "a><a>", "<mask>", "</s>"];

fn random_texts(fragments: &[&str]) -> Vec<String> {
    let mut rng = Rng::new(1);
    let mut run = || {
        rng.pick(fragments)
            .repeat(*rng.pick(&[1, 1, 1, 1, 2, 3, 8]))
    };
    (0..200)
        .map(|length| (0..length % 40).map(|_| run()).collect())
        .collect()
}

#[track_caller]
fn check(models: impl IntoIterator<Item = (&'static str, Gguf)>, texts: &[String]) {
    let expected: BTreeMap<&str, &str> =
        serde_json::from_str(include_str!("../../../reference/tokenizers.json")).unwrap();
    let mut wrong = BTreeMap::new();
    for (name, gguf) in models {
        let model = load_gguf(&gguf);
        let mut hasher = Sha256::new();
        for text in texts {
            let tokens = on_a_usual_stack(|| model.tokenize_markup(text)).unwrap();
            let ended = tokens.into_iter().chain([u32::MAX]);
            hasher.update(ended.flat_map(u32::to_le_bytes).collect::<Vec<_>>());
        }
        let digest = u64::from_be_bytes(*hasher.finalize().first_chunk().unwrap());
        let digest = format!("{digest:016x}");
        if expected.get(name) != Some(&&*digest) {
            wrong.insert(name, digest);
        }
    }
    assert!(wrong.is_empty(), "these digests differ: {wrong:#?}");
}

#[test]
fn every_pretokenizer_splits_mixed_texts_and_long_runs() {
    let fragments: Vec<_> = FRAGMENTS.split(',').collect();
    let mut texts = random_texts(&fragments);
    texts.extend(RUNS.map(|run| run.repeat(8000) + "x"));
    let mut gguf = merging_pairs(&fragments, &[]);
    // We would compose accents for Qwen, and llama.cpp never does.
    gguf.set("tokenizer.ggml.normalizer.nfc", false);
    let named = PRETOKENIZERS
        .split(' ')
        .map(|name| (name, with(&gguf, PRE, name)));
    let whitespace = with(
        &with(&gguf, PRE, "whitespace"),
        "tokenizer.ggml.model",
        "whitespace",
    );
    check(named.chain([("whitespace", whitespace)]), &texts);
}

#[test]
fn special_tokens_part_a_text_and_swallow_white_space() {
    let words = [
        "<|im_start|>",
        "<s>",
        "<dna>",
        "</dna>",
        "ACGT",
        "the",
        "a",
        ">",
        " ",
        "\n",
        "😀",
    ];
    let fragments = [&ADDED[..], &words].concat();
    let added = ADDED.map(|text| (text.to_owned(), USER_DEFINED));
    let sentencepiece = with_tokens(&Synthetic::sentencepiece_llama(), added);
    let byte_level = merging_pairs(&fragments, &ADDED);
    let normal = ["▁", "<dna>", "</dna>", "<oov>"].map(|text| (text.to_owned(), NORMAL));
    let with_tags = with_tokens(&Synthetic::llama(), normal);
    let metaspace = with(
        &with_tags,
        "tokenizer.ggml.metaspace.prepend_scheme",
        "first",
    );
    let models = [
        (
            "stripping on the left",
            with(&byte_level, PRE, "jina-v2-code"),
        ),
        (
            "stripping on the right",
            with(&sentencepiece, "general.name", "Phi-3"),
        ),
        ("a space at the start", with(&metaspace, PRE, "domyn-small")),
        ("DNA", with(&with_tags, "tokenizer.ggml.model", "hybriddna")),
        ("SentencePiece", sentencepiece),
        ("byte-level", byte_level),
    ];
    check(models, &random_texts(&fragments));
}
