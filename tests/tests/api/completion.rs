//! Raw completions: limits, stops, seeds, caching and cancelling.

use llama_hip::{Cancel, Constraint, Error, FinishReason, GenerateOptions};
use tests::{Finished, Synthetic};

use crate::support::{
    exactly, greedy, largest_difference, letters, load, load_with, message, on_cpu, tiny,
};

/// Makes the model write exactly `text`.
fn forcing(text: &str) -> GenerateOptions {
    GenerateOptions::new().constraint(Constraint::gbnf(&format!("root ::= \"{text}\"")).unwrap())
}

#[test]
fn a_seed_repeats_its_text_and_another_seed_does_not() {
    let model = tiny();
    let sample = |seed| {
        model
            .complete("a", &GenerateOptions::new().seed(seed).max_tokens(24))
            .output()
            .tokens
    };
    assert_eq!(sample(1), sample(1));
    assert_ne!(sample(1), sample(2));
}

#[test]
fn the_token_limit_and_the_context_end_a_reply() {
    let model = load_with(&Synthetic::llama(), on_cpu().context_size(20));
    for (max_tokens, expected) in [(0, 0), (1, 1), (5, 5), (usize::MAX, 11)] {
        let output = model.complete(letters(10), &greedy(max_tokens)).output();
        assert_eq!(
            (output.tokens.len(), output.finish_reason),
            (expected, FinishReason::Length)
        );
        assert_eq!(
            (output.usage.prompt_tokens, output.usage.generated_tokens),
            (10, expected)
        );
        assert_eq!(output.usage.prompt_time.is_zero(), expected == 0);
    }
}

#[test]
fn no_part_of_a_stop_string_is_streamed() {
    let options = forcing("one EN two END three").stop("END").stop("never");
    let mut reply = tiny().complete("a", &options).unwrap();
    let streamed: String = reply.by_ref().map(Result::unwrap).collect();
    let output = reply.finish().unwrap();
    assert_eq!(
        (
            streamed.as_str(),
            output.text.as_str(),
            output.finish_reason
        ),
        ("one EN two ", "one EN two ", FinishReason::Stop)
    );
}

#[test]
fn characters_that_span_tokens_are_streamed_whole() {
    let mut reply = tiny().complete("a", &forcing("显卡🦙é")).unwrap();
    assert_eq!(
        reply.by_ref().map(Result::unwrap).collect::<Vec<_>>(),
        ["显", "卡", "🦙", "é"]
    );
    assert_eq!(reply.finish().unwrap().tokens.len(), "显卡🦙é".len());
}

#[test]
fn text_survives_tokenizing_with_either_kind_of_vocabulary() {
    for model in [tiny(), load(&Synthetic::sentencepiece_llama())] {
        for text in [
            "",
            " a",
            &format!("a{}b", " ".repeat(64)),
            "nul\0and\r\nlines",
            "显卡 🦙",
            "<s><|im_end|> <think>x",
        ] {
            assert_eq!(
                model.detokenize(&model.tokenize(text).unwrap()).unwrap(),
                text
            );
        }
    }
}

#[test]
fn penalties_stop_a_greedy_reply_from_repeating() {
    let options = greedy(60).presence_penalty(100.0);
    let mut tokens = tiny()
        .complete("a", &options.ignore_end(true))
        .output()
        .tokens;
    tokens.sort_unstable();
    tokens.dedup();
    assert_eq!(tokens.len(), 60);
}

#[test]
fn logprobs_are_the_softmax_of_the_logits() {
    let mut session = tiny().session().unwrap();
    let logits = session.logits("abc").unwrap().to_vec();
    let log_total = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    session.clear();

    let options = GenerateOptions::new()
        .temperature(2.0)
        .presence_penalty(1.0)
        .max_tokens(3)
        .logprobs(4);
    let output = session.complete("abc", &options).output();
    assert_eq!(
        output
            .logprobs
            .iter()
            .map(|step| step.token)
            .collect::<Vec<_>>(),
        output.tokens
    );
    let first = &output.logprobs[0];
    assert_eq!(first.top.len(), 4);
    assert_eq!(
        logits[first.top[0].0 as usize],
        logits.iter().copied().fold(f32::MIN, f32::max)
    );
    for &(token, logprob) in first.top.iter().chain([&(first.token, first.logprob)]) {
        assert!((logits[token as usize] - log_total - logprob).abs() < 1e-3);
    }
}

#[test]
fn a_shared_start_is_reused_as_far_as_the_model_remembers_it() {
    // How many tokens are evaluated, how many the next prompt shares, and how many of those are reused.
    for (synthetic, evaluated, shared, reused) in [
        (Synthetic::llama(), 400, 40, 40),
        (Synthetic::recurrent(), 400, 40, 0),
        (Synthetic::sliding_window(), 1100, 1090, 1090),
        (Synthetic::sliding_window(), 1100, 40, 0),
    ] {
        let model = load(&synthetic);
        let (mut session, mut fresh) = (model.session().unwrap(), model.session().unwrap());
        session.logits(letters(evaluated)).unwrap();
        let prompt = [letters(shared), vec![48; 3]].concat();
        let output = session.complete(&prompt, &greedy(1)).output();
        assert_eq!(output.usage.cached_tokens, reused);
        assert!(
            largest_difference(
                session.logits(&prompt).unwrap(),
                fresh.logits(&prompt).unwrap()
            ) < 0.05
        );
    }
}

#[test]
fn a_fitted_context_grows_and_keeps_what_it_evaluated() {
    let synthetic = Synthetic::llama().layers(1).width(64).context_length(5000);
    let mut grown = load(&synthetic).session().unwrap();
    let first = grown.complete(letters(4090), &greedy(20)).output();
    let mut fixed = load_with(&synthetic, on_cpu().context_size(5000))
        .session()
        .unwrap();
    assert_eq!(
        first.tokens,
        fixed.complete(letters(4090), &greedy(20)).output().tokens
    );

    let again = grown
        .complete([first.prompt_tokens, first.tokens].concat(), &greedy(1))
        .output();
    assert_eq!(again.usage.cached_tokens, 4109);
}

#[test]
fn cancelling_from_another_thread_stops_a_long_prompt() {
    let mut session = load(&Synthetic::llama().context_length(1 << 15))
        .session()
        .unwrap();
    let (cancel, prompt) = (Cancel::new(), letters(30_000));
    let reply = session
        .complete(&prompt, &greedy(8).cancel(&cancel))
        .unwrap();
    let output = std::thread::scope(|scope| {
        let reader = scope.spawn(|| reply.finish().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(20));
        cancel.cancel();
        reader.join().unwrap()
    });
    assert_eq!(
        (output.finish_reason, output.tokens.len()),
        (FinishReason::Cancelled, 0)
    );

    let unread = session.complete(&prompt, &greedy(0)).output();
    assert!(
        unread.usage.cached_tokens < prompt.len() - 1,
        "the whole prompt was evaluated"
    );
    assert_eq!(session.complete("a", &greedy(2)).output().tokens.len(), 2);
}

#[test]
fn wrong_settings_are_named() {
    let (model, new) = (tiny(), GenerateOptions::new);
    for (options, name) in [
        (new().temperature(f32::NAN), "temperature"),
        (new().top_p(1.5), "top_p"),
        (new().min_p(-1.0), "min_p"),
        (new().repeat_penalty(0.0), "repeat_penalty"),
        (new().frequency_penalty(f32::INFINITY), "frequency_penalty"),
        (new().penalty_window(usize::MAX), "penalty_window"),
        (new().logprobs(101), "logprobs"),
        (new().stop(""), "stop string"),
    ] {
        assert!(message(model.complete("a", &options)).contains(name));
    }
}

#[test]
fn a_huge_prompt_is_refused_without_tokenizing_it() {
    let refusal = tiny().complete("a ".repeat(40 << 20), &greedy(1));
    assert!(matches!(refusal, Err(Error::TooLong { limit: 2048, .. })));
}

#[test]
fn a_models_own_sampling_settings_lie_under_the_callers() {
    let recommending = Synthetic::llama()
        .set("general.sampling.top_k", 1i32)
        .set("general.sampling.temp", 5.0f32)
        .set("general.sampling.top_p", 7.0f32);
    let (own, plain) = (load(&recommending), tiny());
    let tokens = |model: &llama_hip::Model, options: GenerateOptions| {
        let reply = model.complete("a", &options.seed(1).max_tokens(20));
        reply.output().tokens
    };
    let unset = GenerateOptions::new;
    assert_eq!(tokens(&own, unset()), tokens(&plain, greedy(20)));
    assert_eq!(
        tokens(&own, unset().top_k(40)),
        tokens(&plain, unset().temperature(5.0))
    );
    assert_eq!(
        tokens(&own, unset().top_k(40).temperature(0.8)),
        tokens(&plain, unset())
    );
}

#[test]
fn options_do_the_same_after_a_trip_through_json() {
    let digits = llama_hip::Constraint::regex("[0-9]{6}").unwrap();
    let banned = tiny().tokenize("7").unwrap().pop().unwrap();
    let options = GenerateOptions::new()
        .seed(u64::MAX)
        .temperature(2.0)
        .constraint(digits);
    let options = options.logit_bias(banned, f32::NEG_INFINITY).logprobs(1);
    let json = serde_json::to_string(&options).unwrap();
    let [before, after] = [options, serde_json::from_str(&json).unwrap()]
        .map(|it| tiny().complete("a", &it).output());
    assert!(
        after.text.len() == 6 && !after.tokens.contains(&banned),
        "{after:?}"
    );
    assert_eq!(
        (after.tokens, after.logprobs),
        (before.tokens, before.logprobs)
    );
}

/// A long batch gets its attention mask from our code, and a short one from llama.cpp's.
#[test]
fn a_prompt_has_the_same_logits_in_long_batches_as_in_short_ones() {
    let prompt = letters(700);
    let models = [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::delta_hybrid(),
    ];
    for (model, has_flash_attention) in models.iter().flat_map(|it| [(it, false), (it, true)]) {
        let model = model.clone().weights(tests::WeightType::F32);
        let [short, long] = [32, 256].map(|batch| {
            let options = exactly(on_cpu()).flash_attention(has_flash_attention);
            let model = load_with(
                &model.clone().context_length(1024),
                options.batch_size(batch),
            );
            model.session().unwrap().logits(&prompt).unwrap().to_vec()
        });
        let difference = largest_difference(&short, &long);
        assert!(difference < 2e-3, "{difference} for {model:?}");
    }
}
