//! BERT's normalizer and WordPiece, as the `tokenizers` library has them.

use serde::Deserialize;
use tests::{Synthetic, TokenizeCase, minilm};

use super::models::{NORMAL, load_gguf, with_tokens};
use crate::support::load_file;

/// The pieces of `text`, in GGUF's spelling, from a vocabulary with single letters and `more`.
fn pieces(text: &str, more: &str, lowercase: bool, strip_accents: bool) -> String {
    let encoder = Synthetic::encoder()
        .set("tokenizer.ggml.normalizer.lowercase", lowercase)
        .set("tokenizer.ggml.normalizer.strip_accents", strip_accents);
    let more = more.split(' ').map(|piece| (piece.to_owned(), NORMAL));
    let model = load_gguf(&with_tokens(&encoder, more));
    let spelling =
        |token| String::from_utf8_lossy(model.token_bytes(token).unwrap()).replace(' ', "▁");
    let spellings: Vec<_> = model
        .tokenize(text)
        .unwrap()
        .into_iter()
        .map(spelling)
        .collect();
    spellings.join(" ")
}

#[test]
fn real_wordpieces_equal_the_reference() {
    #[derive(Deserialize)]
    struct Reference {
        cases: Vec<TokenizeCase>,
    }
    let reference: Reference =
        serde_json::from_str(include_str!("../../../reference/wordpiece.json")).unwrap();
    let model = load_file(minilm());
    for case in reference.cases {
        assert_eq!(
            model.tokenize(&case.text).unwrap(),
            case.tokens,
            "{}",
            case.text
        );
    }
}

#[test]
fn stripping_accents_keeps_every_letter_and_spacing_vowel() {
    let jamo = "▁\u{1112} \u{1161} \u{11ab}";
    assert_eq!(pieces("한", jamo, true, true), jamo);
    assert_eq!(pieces("दुनिया", "▁द न ि य ा ु", true, true), "▁द न ि य ा");
}

#[test]
fn case_and_accents_go_only_if_the_model_says_so() {
    let folded = |lowercase, strip| pieces("Éİ", "▁É ▁é İ I \u{307}", lowercase, strip);
    assert_eq!(folded(false, false), "▁É İ");
    assert_eq!(folded(true, false), "▁é i \u{307}");
    assert_eq!(folded(false, true), "▁E I");
    assert_eq!(folded(true, true), "▁e i");
}

#[test]
fn a_word_of_more_than_100_characters_is_unknown() {
    let of = |length| pieces(&"é".repeat(length), "▁é é", false, false);
    assert_eq!(of(100), format!("▁é{}", " é".repeat(99)));
    assert_eq!(of(101), "[UNK]");
    assert_eq!(of(100_000), "[UNK]");
}

#[test]
fn the_sign_for_the_start_of_a_word_is_a_character_like_any_other() {
    assert_eq!(pieces("a▁b", "▁", true, true), "▁a ▁ b");
}
