//! Closing reasoning that has had its tokens, and DRY.

use llama_hip::testing::ScriptedModel;
use llama_hip::{ChatOptions, Constraint, GenerateOptions, Model, Output};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::support::{greedy, load};

fn reply(model: &Model, options: GenerateOptions, is_opened: bool) -> Output {
    let options = ChatOptions::new()
        .variable("think_first", is_opened)
        .generate(options);
    model
        .chat_with(options)
        .unwrap()
        .send("Hi")
        .unwrap()
        .finish()
        .unwrap()
}

#[test]
fn reasoning_that_the_prompt_opens_is_closed_after_its_budget() {
    let model = load(&Synthetic::llama().chat_template(TOOL_TEMPLATE));
    let end = model.tokenize_markup("</think>").unwrap()[0];
    let letters =
        |options: GenerateOptions| (97..123).fold(options, |it, token| it.logit_bias(token, 50.0));
    for (budget, speculates) in [(0, true), (5, false), (20, true)] {
        let options = letters(greedy(40))
            .speculate(speculates)
            .reasoning_budget(budget);
        let output = reply(&model, options.clone(), true);
        assert_eq!(output.reasoning.trim().len(), budget, "{output:?}");
        assert!(output.tokens[budget..budget + 2].contains(&end) && output.text.len() > 10);

        let held = reply(
            &model,
            options.constraint(Constraint::of::<bool>().unwrap()),
            true,
        );
        assert_eq!(held.reasoning, output.reasoning);
        held.parse::<bool>().unwrap();
    }
}

#[test]
fn only_reasoning_counts_and_no_character_is_cut() {
    let budget = |tokens| greedy(200).reasoning_budget(tokens);
    let thinker =
        ScriptedModel::saying("<think>\nx天地玄黄 and so on\n</think>\nA longer answer than that.");
    let thinker = thinker.load().unwrap();
    let whole = reply(&thinker, budget(12), false);
    assert_eq!(whole.text.trim(), "A longer answer than that.");
    assert_eq!(whole.tokens, reply(&thinker, greedy(200), false).tokens);
    let cut = reply(&thinker, budget(3), false).reasoning;
    assert!(
        whole.reasoning.starts_with(cut.trim()) && cut.len() < whole.reasoning.len(),
        "{cut}"
    );

    let plain = ScriptedModel::saying("No thought at all.").load().unwrap();
    assert_eq!(reply(&plain, budget(0), false).text, "No thought at all.");
}

#[test]
fn dry_breaks_a_loop_with_and_without_drafts() {
    let model = ScriptedModel::saying("Over and over")
        .endlessly()
        .load()
        .unwrap();
    let longest_run = |options: GenerateOptions| {
        let tokens = reply(&model, options, false).tokens;
        tokens
            .chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .max()
            .unwrap()
    };
    assert!(longest_run(greedy(60)) > 50);
    let runs = [true, false].map(|on| longest_run(greedy(60).dry_multiplier(0.8).speculate(on)));
    assert!(runs[0] == runs[1] && runs[0] < 15, "{runs:?}");
}
