//! Many requests at once.

use std::future::Future;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};

use llama_hip::{
    Cancel, ChatOptions, Constraint, Engine, EngineOptions, Error, FinishReason, GenerateOptions,
    Message,
};
use tests::{Finished, Rng, Synthetic};

use crate::support::{
    assert_as_fresh, complete, forgetful, greedy, greedy_chat, letters, load, load_exact, message,
    on_cpu, random_letters, tiny,
};

fn engine(model: &llama_hip::Model, parallel: usize, queue: usize) -> Engine {
    Engine::new(model, &EngineOptions::new().parallel(parallel).queue(queue)).unwrap()
}

/// The smallest async runtime.
fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (
        Arc::new(Unpark(std::thread::current())).into(),
        std::pin::pin!(future),
    );
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn each_request_gets_the_probabilities_that_it_has_alone() {
    for synthetic in [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
    ] {
        let model = load(&synthetic);
        let engine = engine(&model, 4, 64);
        // One prompt takes several batches, and all share a prefix.
        let prompts: Vec<_> = (0..10)
            .map(|index| {
                [
                    letters(if index == 2 { 700 } else { 5 + 9 * index }),
                    vec![48 + index as u32],
                ]
                .concat()
            })
            .collect();
        let options = greedy(6).logprobs(0).ignore_end(true);
        let outputs: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = prompts
                .iter()
                .map(|prompt| scope.spawn(|| complete(&engine, prompt, &options)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        });

        let mut alone = model.session().unwrap();
        for (mut sequence, output) in prompts.into_iter().zip(outputs) {
            assert_eq!(output.logprobs.len(), 6);
            for step in output.logprobs {
                let logits = alone.logits(&sequence).unwrap();
                let expected = logits[step.token as usize]
                    - logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
                assert!(
                    (step.logprob - expected).abs() < 0.05,
                    "{} against {expected}",
                    step.logprob
                );
                sequence.push(step.token);
            }
        }
    }
}

#[test]
fn a_start_that_another_request_shared_is_not_evaluated_again() {
    let engine = engine(&tiny(), 2, 0);
    complete(&engine, &letters(300), &greedy(1));
    let (prompt, options) = ([letters(100), vec![48]].concat(), greedy(1).logprobs(0));
    let branch = complete(&engine, &prompt, &options);
    let fresh = engine.model().complete(&prompt, &options).output();
    assert!((branch.logprobs[0].logprob - fresh.logprobs[0].logprob).abs() < 0.05);
    assert_eq!(branch.usage.cached_tokens, 100);
    assert_eq!(
        complete(&engine, &letters(301), &greedy(1))
            .usage
            .cached_tokens,
        300
    );
}

#[test]
fn a_repeated_prompt_returns_to_its_slot_and_evicts_no_other() {
    let (engine, options) = (engine(&tiny(), 2, 0), greedy(30).ignore_end(true));
    let cached = [97, 98, 98, 97].map(|token| {
        complete(&engine, &[token; 10], &options)
            .usage
            .cached_tokens
    });
    assert_eq!(cached, [0, 0, 9, 9]);
}

#[test]
fn an_idle_slot_between_running_ones_keeps_what_it_evaluated() {
    let model = tiny();
    let (engine, long) = (engine(&model, 3, 0), greedy(300).ignore_end(true));
    let left = engine.complete("left", &long).unwrap();
    let middle = engine
        .complete(letters(20), &greedy(40).ignore_end(true))
        .unwrap();
    let right = engine.complete("right", &long).unwrap();
    let middle = middle.blocking().finish().unwrap();
    drop([left, right].map(|response| response.blocking().finish().unwrap()));

    let prompt = [middle.prompt_tokens, middle.tokens].concat();
    let continued = complete(&engine, &prompt, &greedy(1).logprobs(0));
    let fresh = model.complete(&prompt, &greedy(1).logprobs(0)).output();
    assert_eq!(continued.usage.cached_tokens, 59);
    assert!((continued.logprobs[0].logprob - fresh.logprobs[0].logprob).abs() < 0.05);
}

#[test]
fn an_unread_response_holds_up_nobody() {
    let engine = engine(&tiny(), 1, 1);
    let unread = engine.complete("a", &greedy(200).ignore_end(true)).unwrap();
    assert_eq!(complete(&engine, &letters(3), &greedy(2)).tokens.len(), 2);
    assert_eq!(unread.blocking().finish().unwrap().tokens.len(), 200);
}

#[test]
fn the_queue_is_bounded_and_dropping_or_cancelling_frees_a_place() {
    let model = load(&Synthetic::llama().context_length(1 << 15));
    let (engine, cancel) = (engine(&model, 1, 2), Cancel::new());
    let long = GenerateOptions::new().ignore_end(true);
    let running = engine.complete("a", &long).unwrap();
    let cancelled = engine.complete("b", &long.clone().cancel(&cancel)).unwrap();
    let waiting = engine.complete("a", &greedy(1)).unwrap();
    assert!(matches!(
        engine.complete("d", &long),
        Err(Error::QueueFull { limit: 3, .. })
    ));

    cancel.cancel();
    assert_eq!(
        cancelled.blocking().finish().unwrap().finish_reason,
        FinishReason::Cancelled
    );
    drop(running);
    assert_eq!(waiting.blocking().finish().unwrap().tokens.len(), 1);
}

#[test]
fn a_chat_is_answered_asynchronously_as_a_chat_would_be_and_outlives_its_engine() {
    let model = tiny();
    let response = engine(&model, 2, 0)
        .chat(
            &[Message::user("hi")],
            &ChatOptions::new().generate(greedy(8)),
        )
        .unwrap();
    let expected = greedy_chat(&model, 8).send("hi").output();
    drop(model);
    let output = block_on(response.finish()).unwrap();
    assert_eq!(
        (output.tokens, output.text),
        (expected.tokens, expected.text)
    );
}

#[test]
fn constraints_apply_to_their_own_requests() {
    let engine = engine(&tiny(), 4, 8);
    let start = |index| {
        engine.complete(
            "a",
            &greedy(50).constraint(
                Constraint::regex(&format!("request {index}: [{index}]{{3}}")).unwrap(),
            ),
        )
    };
    let responses: Vec<_> = (0..8).map(|index| start(index).unwrap()).collect();
    for (index, response) in responses.into_iter().enumerate() {
        assert_eq!(
            response.blocking().finish().unwrap().text,
            format!("request {index}: {index}{index}{index}")
        );
    }
}

#[test]
fn an_engine_fits_its_contexts_to_the_budget() {
    let (file, within) = (
        Synthetic::llama().context_length(8192).file(),
        on_cpu().memory_budget(64 << 20),
    );
    let many = EngineOptions::new().parallel(32);
    // Unless it is set, they share the cells, and one may have its whole length.
    let pooled = Engine::new(&within.load(&file).unwrap(), &many).unwrap();
    assert_eq!(pooled.context_size(), 8192);
    let bytes = pooled.placement().devices()[0].bytes;
    assert!((32 << 20..=64 << 20).contains(&bytes), "{bytes}");
    let refusal = message(Engine::new(
        &within.context_size(8192).load(&file).unwrap(),
        &many,
    ));
    assert!(
        refusal.ends_with("a context of 2048 tokens would fit"),
        "{refusal}"
    );
}

#[test]
fn requests_that_outgrow_the_pool_together_wait_and_end_as_they_would_alone() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let model = load_exact(
            synthetic.context_length(1 << 16),
            on_cpu().memory_budget(12 << 20),
        );
        for bytes in [0, 1 << 20] {
            let engine = Engine::new(&model, &EngineOptions::new().prompt_cache(bytes)).unwrap();
            let room = engine.context_size().min(4096);
            let options = greedy(300).ignore_end(true).logprobs(5);
            let prompts = [1, 2, 3].map(|seed| random_letters(&mut Rng::new(seed), room / 2 - 140));
            for response in prompts.map(|prompt| engine.complete(prompt, &options).unwrap()) {
                let output = response.blocking().finish().unwrap();
                assert_eq!(output.tokens.len(), 300);
                assert_as_fresh(&model, &output);
            }
        }
    }
}

#[test]
fn only_a_fault_of_the_device_is_an_inference_error() {
    let synthetic = Synthetic::llama();
    let engine = Engine::new(&load(&synthetic), &EngineOptions::new()).unwrap();
    let banning = |tokens: std::ops::Range<usize>| {
        tokens.fold(greedy(2), |options, token| {
            options.logit_bias(token as u32, f32::NEG_INFINITY)
        })
    };
    let all = synthetic.tokens().len();
    let refused = engine.complete("Hi", &banning(0..all));
    assert!(matches!(refused, Err(Error::InvalidInput { .. })));
    let run = |engine: &Engine, options| engine.complete("Hi", &options)?.blocking().finish();
    assert_eq!(run(&engine, banning(1..all)).unwrap().tokens, [0, 0]);
    let digits = Constraint::regex("[0-9]+").unwrap();
    let dead_end = run(&engine, banning(1..all).constraint(digits.clone()));
    assert!(matches!(dead_end, Err(Error::Constraint { .. })));

    // These weights are not numbers, and so give the logits of a device that has gone wrong.
    let file = synthetic.file();
    let mut bytes = std::fs::read(&file).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0xff);
    std::fs::write(&file, bytes).unwrap();
    let broken = on_cpu().mmap(false).load(&file).unwrap();
    let engine = Engine::new(&broken, &EngineOptions::new()).unwrap();
    for options in [greedy(2), greedy(2).constraint(digits)] {
        assert!(matches!(
            run(&engine, options),
            Err(Error::Inference { .. })
        ));
    }
}
