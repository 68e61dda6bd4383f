//! What a ready-made GGUF leaves unsaid about its tokenizer.

use tests::Synthetic;

use super::models::{NORMAL, load_gguf, with, with_tokens};

#[test]
fn qwens_tokenizer_composes_accents() {
    for (name, composes) in [("qwen2", true), ("qwen35", true), ("llama-bpe", false)] {
        let model = load_gguf(&with(
            &Synthetic::llama().gguf(),
            "tokenizer.ggml.pre",
            name,
        ));
        let [apart, composed] = ["cafe\u{301}", "café"].map(|text| model.tokenize(text).unwrap());
        assert_eq!(apart == composed, composes, "{name}");
    }
}

#[test]
fn a_wordpiece_vocabulary_with_capitals_is_cased() {
    let capitals = ["▁The", "▁Cat", "▁Paris"].map(|word| (word.to_owned(), NORMAL));
    let is_lowercased = |gguf: &_| {
        let model = load_gguf(gguf);
        model.tokenize("The").unwrap() == model.tokenize("the").unwrap()
    };
    let mut gguf = with_tokens(&Synthetic::encoder(), capitals);
    assert!(!is_lowercased(&gguf) && is_lowercased(&Synthetic::encoder().gguf()));
    gguf.set("tokenizer.ggml.normalizer.lowercase", true);
    assert!(is_lowercased(&gguf));
}
