//! Texts that overflow the stack in llama.cpp's own functions, or keep them busy for minutes.

use tests::Synthetic;

use super::models::{RUNS, on_a_usual_stack};
use crate::support::load;

fn assert_survives(model: &Synthetic, length: usize) {
    let model = load(model);
    for run in RUNS {
        let text = format!("x{}x", run.repeat(length));
        let tokens = on_a_usual_stack(|| model.tokenize(&text)).unwrap();
        assert!(
            model.detokenize(&tokens).unwrap() == text,
            "a run of {run:?}"
        );
    }
}

#[test]
fn byte_level_tokens_spell_a_long_run() {
    for name in [
        "gpt-4o",
        "tekken-num3",
        "deepseek-v3",
        "deepseek-llm",
        "superbpe",
    ] {
        assert_survives(&Synthetic::llama().set("tokenizer.ggml.pre", name), 30_000);
    }
}

#[test]
fn sentencepiece_tokens_spell_a_long_run() {
    assert_survives(&Synthetic::sentencepiece_llama(), 100_000);
}

#[test]
fn a_text_may_hold_many_special_tokens() {
    let model = load(&Synthetic::llama());
    let (unit, count) = ("<|im_start|>a", 100_000);
    let tokens = model.tokenize_markup(&unit.repeat(count)).unwrap();
    assert!(tokens == model.tokenize_markup(unit).unwrap().repeat(count));
    assert_eq!(tokens.len(), 2 * count);
}

#[test]
fn the_whitespace_pretokenizer_takes_a_run_of_spaces() {
    let model = load(&Synthetic::llama().set("tokenizer.ggml.pre", "whitespace"));
    let text = format!("a{}\nb", " ".repeat(10_000));
    assert_eq!(model.tokenize(&text).unwrap(), [b'a', b'b'].map(u32::from));
}
