//! Models whose memory cannot be rewound resume near the first difference.

use llama_hip::{ChatOptions, Engine, EngineOptions, GenerateOptions, Message};
use tests::{Finished, Rng, Synthetic};

use crate::support::{
    assert_as_fresh, complete, forgetful, greedy, load_exact, on_cpu, random_letters, seed,
};

fn checked() -> GenerateOptions {
    greedy(2).ignore_end(true).logprobs(5)
}

fn words(rng: &mut Rng, length: usize) -> String {
    random_letters(rng, length)
        .into_iter()
        .flat_map(char::from_u32)
        .collect()
}

#[test]
fn an_edited_last_message_is_all_that_is_evaluated_again() {
    for synthetic in forgetful() {
        let (model, mut rng) = (load_exact(synthetic, on_cpu()), Rng::new(seed()));
        let options = ChatOptions::new().generate(checked());
        let mut chat = model.chat_with(options.clone()).unwrap();
        let engine = Engine::new(&model, &EngineOptions::new().parallel(2)).unwrap();
        let mut messages = vec![Message::system(words(&mut rng, 300))];
        for role in [Message::user, Message::assistant, Message::user] {
            messages.push(role(words(
                &mut rng,
                if messages.len() < 3 { 500 } else { 90 },
            )));
        }
        for is_edit in [false, true, true] {
            chat.messages_mut().clone_from(&messages);
            let response = engine.chat(&messages, &options).unwrap();
            for output in [chat.reply().unwrap().finish(), response.blocking().finish()] {
                let output = output.unwrap();
                let share = output.usage.cached_tokens as f32 / output.usage.prompt_tokens as f32;
                assert_eq!(share > 0.9, is_edit, "{share} in {model:?}");
                assert_as_fresh(&model, &output);
            }
            messages[3].content = words(&mut rng, 90);
        }
    }
}

#[test]
fn any_edit_gives_the_logits_of_a_fresh_evaluation_and_keeps_much() {
    for synthetic in forgetful() {
        let (model, mut rng) = (load_exact(synthetic, on_cpu()), Rng::new(seed()));
        let (mut session, mut prompt) = (model.session().unwrap(), Vec::new());
        let (mut shared, mut cached) = (0, 0);
        for _ in 0..20 {
            let cut = 1 << rng.below(11);
            prompt.truncate(prompt.len().saturating_sub(rng.below(cut)).min(1500));
            shared += prompt.len();
            let added = 1 + rng.below(500);
            prompt.extend(random_letters(&mut rng, added));
            let output = session.complete(&prompt, &checked()).output();
            cached += output.usage.cached_tokens;
            assert_as_fresh(&model, &output);
        }
        assert!(
            cached * 10 > shared * 8,
            "{cached} of {shared} in {model:?}"
        );
    }
}

#[test]
fn a_turn_whose_long_reply_is_left_out_resumes_at_that_reply() {
    for synthetic in forgetful() {
        let model = load_exact(synthetic, on_cpu());
        let mut chat = model.chat().unwrap();
        let question = words(&mut Rng::new(seed()), 800);
        let first = chat.send_with(&question, &greedy(900).ignore_end(true));
        let asked = first.output().usage.prompt_tokens;
        chat.messages_mut()[1].content = "In short".into();
        let second = chat.send_with("More", &checked()).output();
        assert!(
            second.usage.cached_tokens > asked * 2 / 3,
            "{:?}",
            second.usage
        );
        assert_as_fresh(&model, &second);
    }
}

#[test]
fn requests_that_come_together_read_a_shared_start_once() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let (model, mut rng) = (load_exact(synthetic, on_cpu()), Rng::new(seed()));
        let engine = Engine::new(&model, &EngineOptions::new().parallel(4)).unwrap();
        let start = random_letters(&mut rng, 1500);
        let prompts = [48, 49, 50, 51].map(|own| [&start[..], &[own; 100]].concat());
        let responses = prompts
            .each_ref()
            .map(|prompt| engine.complete(prompt, &checked()).unwrap());
        let outputs = responses.map(|response| response.blocking().finish().unwrap());
        for output in &outputs[1..] {
            assert!(
                output.usage.cached_tokens > 1200,
                "{:?} in {model:?}",
                output.usage
            );
            assert_as_fresh(&model, output);
        }
        assert_as_fresh(&model, &complete(&engine, &prompts[0], &checked()));
    }
}

#[test]
fn a_request_does_not_wait_for_one_that_has_gone() {
    let model = load_exact(Synthetic::llama(), on_cpu());
    let engine = Engine::new(&model, &EngineOptions::new().parallel(2)).unwrap();
    let prompt = random_letters(&mut Rng::new(seed()), 2000);
    let [leader, follower] = [(); 2].map(|()| engine.complete(&prompt, &checked()).unwrap());
    drop(leader);
    assert_as_fresh(&model, &follower.blocking().finish().unwrap());
}
