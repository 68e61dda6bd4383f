//! The log-probabilities of a text, and of choices after a chat.

use futures_executor::block_on;
use llama_hip::{
    ChatOptions, Engine, EngineOptions, Error, FinishReason, Message, Model, Output, Token,
    TokenLogprobs,
};
use serde_json::Value;
use tests::{Head, Rng, Synthetic, smollm2};

use crate::support::{
    assert_as_fresh, complete, forgetful, greedy, largest_difference, load_exact, load_file,
    on_cpu, random_letters,
};

fn logprobs(entries: &[TokenLogprobs]) -> Vec<f32> {
    entries.iter().map(|entry| entry.logprob).collect()
}

/// Checks the prompt's scores as those of an answer to its first token.
#[track_caller]
fn assert_scored_as_fresh(model: &Model, output: &Output) {
    let mut shifted = output.clone();
    let scored = Vec::from_iter(output.prompt_logprobs.iter().map(|entry| entry.token));
    assert_eq!(scored, output.prompt_tokens[1..]);
    shifted.prompt_tokens.truncate(1);
    shifted.logprobs.splice(..0, output.prompt_logprobs.clone());
    assert_as_fresh(model, &shifted);
}

#[test]
fn real_scores_are_transformers() {
    let expected: Value =
        serde_json::from_str(include_str!("../../reference/logprobs.json")).unwrap();
    let model = load_file(smollm2());
    for case in expected["texts"].as_array().unwrap() {
        let found = logprobs(&model.score(case["text"].as_str().unwrap()).unwrap());
        let expected: Vec<f32> = serde_json::from_value(case["logprobs"].clone()).unwrap();
        let difference = largest_difference(&found, &expected);
        println!("{difference}");
        assert!(difference < 0.05, "{difference}");
    }
    let (mut chat, choices) = (
        model.chat().unwrap(),
        expected["choices"].as_array().unwrap(),
    );
    chat.push(expected["question"].as_str().unwrap().into());
    let scores = chat
        .score_choices(choices.iter().map(|it| it["text"].as_str().unwrap()))
        .unwrap();
    for (score, choice) in scores.iter().zip(choices) {
        let difference = f64::from(score.logprob) - choice["logprob"].as_f64().unwrap();
        assert!(difference.abs() < 0.05, "{score:?} for {choice}");
    }
    assert!((scores.iter().map(|it| it.probability).sum::<f32>() - 1.0).abs() < 1e-5);
}

#[test]
fn a_prompt_is_scored_as_if_it_were_generated_whatever_is_cached_or_beside_it() {
    let others = [
        Synthetic::llama(),
        Synthetic::delta_hybrid().head(Head::Random),
    ];
    for synthetic in forgetful().into_iter().chain(others) {
        let (model, mut rng) = (load_exact(synthetic, on_cpu()), Rng::new(1));
        let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
        let texts = [70, 33, 2].map(|length| random_letters(&mut rng, length));
        complete(&engine, &texts[0], &greedy(1));
        let beside = engine
            .complete(&texts[0][..50], &greedy(40).ignore_end(true).logprobs(1))
            .unwrap();
        let responses = [(0, 0), (1, 5), (2, 1), (0, 3)].map(|(text, tokens)| {
            let options = greedy(tokens)
                .ignore_end(true)
                .prompt_logprobs(2)
                .logprobs(1);
            (engine.complete(&texts[text], &options).unwrap(), tokens)
        });
        for (response, tokens) in responses {
            let output = response.blocking().finish().unwrap();
            assert_eq!(
                (output.tokens.len(), output.finish_reason),
                (tokens, FinishReason::Length)
            );
            assert_scored_as_fresh(&model, &output);
        }
        assert_as_fresh(&model, &beside.blocking().finish().unwrap());
        assert!(model.score(vec![97]).unwrap().is_empty());
    }
}

#[test]
fn choices_are_scored_after_the_history_which_stays() {
    let choices = [
        "Yes",
        "No, <|im_end|>",
        "maybe so, and this one takes more than a single batch of rows",
    ];
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let (model, history) = (
            load_exact(synthetic, on_cpu()),
            [Message::user("word ".repeat(40))],
        );
        let mut chat = model
            .chat_with(ChatOptions::new().generate(greedy(1)))
            .unwrap();
        let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
        let conversation = engine.conversation(ChatOptions::new());
        chat.set_messages(history.clone());
        conversation.set_messages(history.clone());
        let found = [
            chat.score_choices(choices),
            block_on(conversation.score_choices(choices)),
        ];
        assert!(chat.messages() == history && conversation.messages() == history);

        let reply = chat.reply().unwrap().finish().unwrap();
        // Checkpoints lie 16 tokens apart or more, and the last is due 4 before the end.
        assert!(reply.usage.prompt_tokens - reply.usage.cached_tokens <= 20);
        let expected = choices.map(|choice| {
            let tokens: Vec<Token> =
                [reply.prompt_tokens.clone(), model.tokenize(choice).unwrap()].concat();
            logprobs(&model.score(tokens).unwrap())[reply.prompt_tokens.len() - 1..]
                .iter()
                .sum()
        });
        for scores in found {
            let found = Vec::from_iter(scores.unwrap().iter().map(|score| score.logprob));
            assert!(
                largest_difference(&found, &expected) < 0.02,
                "{found:?} for {expected:?}"
            );
        }
        assert!(matches!(
            chat.score_choices([""]),
            Err(Error::InvalidInput { .. })
        ));
    }
}
