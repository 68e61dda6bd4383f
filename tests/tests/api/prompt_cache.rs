//! Conversations that have left their slots come back from RAM.

use llama_hip::{Engine, EngineOptions, Model, Output, Token};
use tests::{Rng, Synthetic};

use crate::support::{
    assert_as_fresh, complete, forgetful, greedy, load_exact, on_cpu, random_letters, seed,
};

fn ask(engine: &Engine, prompt: &[Token]) -> Output {
    complete(engine, prompt, &greedy(3).ignore_end(true).logprobs(5))
}

/// Lets conversations of 300 tokens take turns, and gives the share of the last round that was cached.
fn take_turns(model: &Model, options: &EngineOptions, conversations: usize) -> f32 {
    let (engine, mut rng) = (Engine::new(model, options).unwrap(), Rng::new(seed()));
    let mut prompts: Vec<_> = (0..conversations)
        .map(|_| random_letters(&mut rng, 300))
        .collect();
    let mut round = || {
        let (mut cached, mut all) = (0, 0);
        for prompt in &mut prompts {
            let output = ask(&engine, prompt);
            assert_as_fresh(model, &output);
            (cached, all) = (cached + output.usage.cached_tokens, all + prompt.len());
            prompt.extend(output.tokens.into_iter().chain(random_letters(&mut rng, 5)));
        }
        cached as f32 / all as f32
    };
    [round(), round(), round()][2]
}

#[test]
fn more_conversations_than_slots_stay_cached() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let model = load_exact(synthetic, on_cpu());
        for slots in [1, 2] {
            let share = take_turns(&model, &EngineOptions::new().parallel(slots), 4);
            assert!(share > 0.95, "{share} in {model:?}");
        }
    }
}

#[test]
fn it_keeps_within_its_size() {
    // Each conversation takes a third of a MiB, and one more passes through in an exchange.
    let model = load_exact(Synthetic::llama(), on_cpu());
    let cached = [0, 100 << 10, 1 << 20, 2 << 20].map(|bytes| {
        take_turns(
            &model,
            &EngineOptions::new().parallel(1).prompt_cache(bytes),
            5,
        ) > 0.95
    });
    assert_eq!(cached, [false, false, false, true]);
}

#[test]
fn a_side_request_leaves_the_conversation_whose_start_it_shares() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let model = load_exact(synthetic, on_cpu());
        let long = random_letters(&mut Rng::new(seed()), 1200);
        for options in [
            EngineOptions::new().parallel(1),
            EngineOptions::new().parallel(2).prompt_cache(0),
        ] {
            let engine = Engine::new(&model, &options).unwrap();
            ask(&engine, &long);
            for side in [&long[..50], &[&long[..800], &[48; 20]].concat()] {
                assert_as_fresh(&model, &ask(&engine, side));
                let again = ask(&engine, &long);
                assert!(
                    again.usage.cached_tokens > 950,
                    "{:?} in {model:?}",
                    again.usage
                );
                assert_as_fresh(&model, &again);
            }
        }
    }
}

#[test]
fn branching_conversations_at_once_each_get_their_own_logits() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let (model, mut rng) = (load_exact(synthetic, on_cpu()), Rng::new(seed()));
        let options = EngineOptions::new().parallel(3).prompt_cache(3 << 20);
        let engine = Engine::new(&model, &options).unwrap();
        let mut known = vec![random_letters(&mut rng, 300)];
        for _ in 0..10 {
            let mut branch = || {
                let from = rng.pick(&known);
                let kept = *rng
                    .clone()
                    .pick(&[from.len(), from.len(), rng.below(from.len())]);
                let added = 1 + rng.below(80);
                let prompt = [&from[..kept], &random_letters(&mut rng, added)].concat();
                let options = greedy(1 + rng.below(6)).ignore_end(true).logprobs(5);
                engine.complete(prompt, &options).unwrap()
            };
            for response in [branch(), branch(), branch(), branch(), branch()] {
                let output = response.blocking().finish().unwrap();
                assert_as_fresh(&model, &output);
                known.push([output.prompt_tokens, output.tokens].concat());
            }
        }
    }
}

#[test]
fn a_state_comes_back_only_under_its_own_rope_factors() {
    let model = load_exact(Synthetic::llama().long_rope(256), on_cpu());
    let engine = Engine::new(&model, &EngineOptions::new().parallel(1)).unwrap();
    let text = random_letters(&mut Rng::new(seed()), 400);
    let (short, long) = (&[&text[..200], &[48]].concat(), &text);
    let outputs = [short, long, short, long].map(|prompt| ask(&engine, prompt));
    outputs
        .iter()
        .for_each(|output| assert_as_fresh(&model, output));
    assert_eq!(
        outputs.map(|output| output.usage.cached_tokens),
        [0, 0, 200, 399]
    );
}
