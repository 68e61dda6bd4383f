//! Drafts change how fast a text comes, and nothing else.

use llama_hip::{Constraint, Engine, EngineOptions, GenerateOptions, Model, ModelOptions, Output};
use tests::{Finished, Head, Rng, Synthetic, WeightType};

use crate::reference::SMOLLM2;
use crate::support::{
    assert_as_fresh, exactly, greedy, letters, load, load_exact, message, on_cpu, random_letters,
    seed,
};

/// Few tokens are allowed, so that the text often repeats itself and often only seems to.
fn random_options(rng: &mut Rng) -> GenerateOptions {
    let options = GenerateOptions::new()
        .seed(rng.bits())
        .max_tokens(20 + rng.below(100))
        .temperature(*rng.pick(&[0.0, 0.3, 1.0]))
        .top_k(*rng.pick(&[0, 2, 40]));
    let options = match rng.below(4) {
        0 => options.repeat_penalty(1.2).penalty_window(8),
        1 => options.frequency_penalty(0.05).presence_penalty(0.3),
        2 => options.stop("abba").stop("true, true, false"),
        _ => options,
    };
    let options = match rng.below(2) {
        0 => options.logprobs(2),
        _ => options,
    };
    let list =
        r#"{"type": "array", "minItems": 9, "items": {"enum": [true, false, "a longer item"]}}"#;
    match rng.below(4) {
        0 => options.constraint(Constraint::regex("[ab]{90}").unwrap()),
        1 => options.constraint(Constraint::gbnf(r#"root ::= ("ab" | "ba" | "bbb"){40}"#).unwrap()),
        2 => options.constraint(Constraint::parse_json_schema(list).unwrap()),
        _ => options,
    }
}

#[track_caller]
fn assert_same(found: &Output, expected: &Output) {
    assert_eq!(found.tokens, expected.tokens);
    assert_eq!(
        (&found.text, found.finish_reason, found.logprobs.len()),
        (
            &expected.text,
            expected.finish_reason,
            expected.logprobs.len()
        )
    );
    for (found, expected) in found.logprobs.iter().zip(&expected.logprobs) {
        assert!((found.logprob - expected.logprob).abs() < 2e-3);
    }
}

/// Each draw is the same function of the same logits and random numbers as without drafts, so
/// the distributions are equal too. `generate` answers a few requests.
fn assert_exact(
    model: &Model,
    mut generate: impl FnMut(&[(Vec<u32>, GenerateOptions)]) -> Vec<Output>,
) {
    let (mut rng, mut drafted, mut accepted) = (Rng::new(seed()), 0, 0);
    for _ in 0..12 {
        let mut request = || {
            let length = 1 + rng.below(40);
            (random_letters(&mut rng, length), random_options(&mut rng))
        };
        let requests = [request(), request(), request()];
        for ((prompt, options), found) in requests.iter().zip(generate(&requests)) {
            let plain = model.complete(prompt, &options.clone().speculate(false));
            let plain = plain.output();
            assert_same(&found, &plain);
            assert_eq!(plain.usage.drafted_tokens, 0);
            drafted += found.usage.drafted_tokens;
            accepted += found.usage.accepted_tokens;
        }
    }
    assert!(
        accepted > 50 && drafted > accepted + 50,
        "{accepted} of {drafted}"
    );
}

fn assert_exact_in_a_session(model: &Model) {
    let mut session = model.session().unwrap();
    assert_exact(model, |requests| {
        let finish = |(prompt, options): &(Vec<_>, _)| session.complete(prompt, options)?.finish();
        requests
            .iter()
            .map(finish)
            .collect::<Result<_, _>>()
            .unwrap()
    });
}

/// Each kind of memory that takes drafts, and heads that are always, sometimes and never right.
fn drafting() -> impl Iterator<Item = Synthetic> {
    let known = |accuracy, context| Head::Known { accuracy, context };
    let heads = [known(1.0, 0.0), known(0.8, 0.2), Head::Random]
        .map(|head| Synthetic::delta_hybrid().head(head));
    [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::delta_hybrid(),
    ]
    .into_iter()
    .chain(heads)
}

#[test]
fn a_seed_gives_the_same_reply_with_drafts_and_without() {
    for synthetic in drafting() {
        assert_exact_in_a_session(&load_exact(synthetic, on_cpu()));
    }
}

#[test]
fn so_it_does_for_requests_that_share_batches() {
    for synthetic in drafting() {
        let model = load_exact(synthetic, on_cpu());
        let engine = Engine::new(&model, &EngineOptions::new().parallel(3)).unwrap();
        assert_exact(&model, |requests| {
            let start = |(prompt, options): &(Vec<_>, _)| engine.complete(prompt, options).unwrap();
            let responses: Vec<_> = requests.iter().map(start).collect();
            (responses
                .into_iter()
                .map(|it| it.blocking().finish().unwrap()))
            .collect()
        });
    }
}

fn one_layer() -> Synthetic {
    Synthetic::llama().width(64).layers(1)
}

/// A model of twelve layers that gives the logits of [`one_layer`].
fn deep_twin(draft: Option<Synthetic>) -> Model {
    let mut gguf = one_layer().layers(12).weights(WeightType::F32).gguf();
    for layer in 1..12 {
        for name in ["attn_output", "ffn_down"] {
            gguf.tensor(&format!("blk.{layer}.{name}.weight")).clear();
        }
    }
    let (file, draft) = (
        tempfile::NamedTempFile::new().unwrap(),
        draft.map(|it| it.file()),
    );
    gguf.write(file.path()).unwrap();
    let options = draft.iter().fold(exactly(on_cpu()), ModelOptions::draft);
    options.mmap(false).load(file.path()).unwrap()
}

#[test]
fn so_it_does_with_a_draft_model() {
    assert_exact_in_a_session(&deep_twin(Some(one_layer().context_length(64))));
}

#[test]
fn a_draft_model_is_asked_as_long_as_it_is_right() {
    let [none, good, bad] = [None, Some(one_layer()), Some(one_layer().seed(2))].map(|draft| {
        let options = greedy(120).ignore_end(true).repeat_penalty(1.05);
        let reply = deep_twin(draft).complete(random_letters(&mut Rng::new(1), 400), &options);
        reply.output().usage
    });
    assert!(
        good.accepted_tokens > none.accepted_tokens + 30,
        "{good:?} {none:?}"
    );
    assert!(
        bad.drafted_tokens < none.drafted_tokens + 30,
        "{bad:?} {none:?}"
    );
}

#[test]
fn a_draft_model_that_cannot_serve_is_refused() {
    let refusal = |draft: Synthetic| {
        message(
            on_cpu()
                .draft(draft.file().as_os_str())
                .load(Synthetic::llama().file()),
        )
    };
    assert!(refusal(Synthetic::sentencepiece_llama()).contains("another vocabulary"));
    assert!(refusal(Synthetic::hybrid()).contains("cannot take back"));
}

#[test]
fn a_state_that_cannot_roll_back_gets_no_drafts() {
    let draft = one_layer().file();
    let options = greedy(60).constraint(Constraint::gbnf(r#"root ::= "ab"+"#).unwrap());
    for (synthetic, drafts) in [
        (Synthetic::llama(), true),
        (Synthetic::delta_hybrid(), true),
        (Synthetic::recurrent(), false),
        (Synthetic::hybrid(), false),
    ] {
        let model = load_exact(synthetic, on_cpu().draft(&draft));
        let reply = model.complete("a", &options.clone().ignore_end(true));
        assert_eq!(reply.output().usage.drafted_tokens > 0, drafts);
    }
}

#[test]
fn drafts_stop_at_the_end_of_the_context_and_outlive_no_dropped_reply() {
    for synthetic in [Synthetic::llama(), Synthetic::sliding_window()] {
        let model = load_exact(synthetic, on_cpu().context_size(256));
        let mut session = model.session().unwrap();
        let repeating = Constraint::gbnf(r#"root ::= "q"+"#).unwrap();
        let options = greedy(1000)
            .constraint(repeating)
            .ignore_end(true)
            .logprobs(1);
        let mut reply = session.complete(letters(100), &options).unwrap();
        assert_eq!(reply.by_ref().take(40).count(), 40);
        drop(reply);
        let prompt = [letters(100), vec![113; 45]].concat();
        let output = session.complete(&prompt, &options).output();
        assert_eq!(output.tokens.len(), 257 - prompt.len());
        assert!(output.usage.accepted_tokens > 80 && output.usage.cached_tokens >= 139);
        assert_as_fresh(&model, &output);
    }
}

#[test]
fn a_seed_repeats_its_drafts_too() {
    let model = load(&Synthetic::llama());
    let options = GenerateOptions::new()
        .seed(7)
        .max_tokens(200)
        .top_k(2)
        .ignore_end(true);
    let options = options
        .constraint(Constraint::regex("[ab]+").unwrap())
        .logprobs(1);
    let [first, second] = [(); 2].map(|()| model.complete("a", &options).output());
    assert!(first.usage.drafted_tokens > 0);
    assert_eq!(first.usage.drafted_tokens, second.usage.drafted_tokens);
    assert_eq!(first.logprobs, second.logprobs);
}

#[test]
fn real_copy_of_the_prompt_is_mostly_drafted() {
    let list: String = (1..=12)
        .map(|item| format!("let item_{item} = load(\"shelf {}\");\n", item * 37))
        .collect();
    let prompt = format!("{list}\n{}", &list[..40]);
    let usage = SMOLLM2.complete(&prompt, &greedy(100)).output().usage;
    assert!(usage.accepted_tokens > 70, "{usage:?}");
}
