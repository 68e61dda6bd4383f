//! A cache is reused only where a fresh evaluation would give the same logits, and is kept wherever it would.

use llama_hip::{Cancel, Engine, EngineOptions, FinishReason, Model, ModelOptions, Session, Token};
use tests::{Finished, Synthetic};

use crate::support::{
    assert_as_fresh, forgetful, greedy, greedy_chat, largest_difference, letters, load, load_exact,
    on_cpu,
};

/// The first size of a context that grows.
const FIRST_SIZE: usize = 4096;
/// Batches of other sizes round differently.
const TOLERANCE: f32 = 0.02;

fn small(model: Synthetic) -> Synthetic {
    model.width(64).context_length(4352)
}

fn llama() -> Synthetic {
    small(Synthetic::llama()).layers(1)
}

fn scaled(kind: &str) -> Synthetic {
    llama()
        .set("llama.rope.scaling.type", kind)
        .set("llama.rope.scaling.factor", 2.0f32)
        .set("llama.rope.scaling.original_context_length", 4096u32)
}

/// Evaluates `prompt`, checks the logits after one more token against a fresh session's, and gives
/// how many tokens were reused.
#[track_caller]
fn reused(session: &mut Session, prompt: &[Token]) -> usize {
    let reply = session.complete(prompt, &greedy(1)).unwrap();
    let reused = reply.finish().unwrap().usage.cached_tokens;
    let (longer, mut fresh) = ([prompt, &[48]].concat(), session.model().session().unwrap());
    let difference = largest_difference(
        session.logits(&longer).unwrap(),
        fresh.logits(&longer).unwrap(),
    );
    assert!(difference < TOLERANCE, "{difference}");
    reused
}

fn grown(model: &Model) -> (Session, usize) {
    let mut session = model.session().unwrap();
    session.logits(letters(FIRST_SIZE - 6)).unwrap();
    let reused = reused(&mut session, &letters(FIRST_SIZE + 6));
    (session, reused)
}

#[test]
fn growth_keeps_the_cache_under_each_fixed_rope_scaling() {
    for synthetic in [
        llama(),
        scaled("linear"),
        scaled("yarn"),
        llama().rope_factors(),
    ] {
        assert_eq!(grown(&load(&synthetic)).1, FIRST_SIZE - 6, "{synthetic:?}");
    }
}

#[test]
fn growth_keeps_each_kind_of_memory() {
    // In half precision, a sliding window's logits here move by 0.1 with where its batches end.
    let exact = forgetful().map(|synthetic| load_exact(small(synthetic), on_cpu()));
    let half = [Synthetic::recurrent(), Synthetic::hybrid()].map(|it| load(&small(it)));
    for model in exact.into_iter().chain(half) {
        assert_eq!(grown(&model).1, FIRST_SIZE - 6, "{model:?}");
    }
}

#[test]
fn long_rope_evaluates_again_on_the_way_up_and_on_the_way_down() {
    let (mut session, kept) = grown(&load(&llama().long_rope(4096)));
    assert_eq!(kept, 0);
    assert_eq!(reused(&mut session, &letters(40)), 0);
    assert_eq!(reused(&mut session, &letters(50)), 40);
}

/// One model three times: with the short factors for every text, with the long ones, and with each where it belongs.
fn short_long_and_both(options: &ModelOptions) -> [Model; 3] {
    [1 << 20, 1, 250].map(|original| load_exact(llama().long_rope(original), options.clone()))
}

#[test]
fn long_rope_goes_by_the_length_of_the_text_in_a_context_of_any_size() {
    for options in [on_cpu(), on_cpu().context_size(2048)] {
        let [mut short, mut long, mut both] =
            short_long_and_both(&options).map(|model| model.session().unwrap());
        for length in [40, 250, 251, 250] {
            let [short, long, found] = [&mut short, &mut long, &mut both]
                .map(|session| session.logits(letters(length)).unwrap());
            let (right, wrong) = if length > 250 {
                (long, short)
            } else {
                (short, long)
            };
            assert!(largest_difference(found, right) < TOLERANCE);
            assert!(largest_difference(found, wrong) > 10.0 * TOLERANCE);
        }
    }
}

#[test]
fn long_rope_changes_its_factors_within_a_reply_and_for_each_request_of_an_engine() {
    let [short, long, both] = short_long_and_both(&on_cpu());
    let engine = Engine::new(&both, &EngineOptions::new()).unwrap();
    let options = greedy(12).ignore_end(true).logprobs(3);
    let responses =
        [40, 245, 400].map(|length| engine.complete(letters(length), &options).unwrap());
    let [early, mut crossing, late] = responses.map(|it| it.blocking().finish().unwrap());
    assert_as_fresh(&short, &early);
    assert_as_fresh(&long, &late);

    // The sixth token follows a text of 250.
    let after = crossing.logprobs.split_off(6);
    assert_as_fresh(&short, &crossing);
    crossing.prompt_tokens.extend(&crossing.tokens[..6]);
    crossing.logprobs = after;
    assert_as_fresh(&long, &crossing);
}

#[test]
fn a_saved_chat_is_used_in_a_context_of_another_size() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chat");
    for synthetic in [
        llama(),
        scaled("linear"),
        scaled("yarn"),
        llama().rope_factors(),
        small(Synthetic::sliding_window()),
        small(Synthetic::recurrent()),
        small(Synthetic::hybrid()),
        llama().long_rope(512),
        llama().long_rope(8),
    ] {
        let file = synthetic.file();
        let chat = |size| greedy_chat(&on_cpu().context_size(size).load(&file).unwrap(), 1);
        for (from, to) in [(256, 512), (512, 1024), (1024, 256)] {
            let (mut saved, mut restored, mut fresh) = (chat(from), chat(to), chat(to));
            saved.send("a first question").output();
            saved.save(&path).unwrap();
            restored.restore(&path).unwrap();
            // Without its cache, a file is its first line.
            let bytes = std::fs::read(&path).unwrap();
            std::fs::write(&path, bytes.split(|&byte| byte == b'\n').next().unwrap()).unwrap();
            fresh.restore(&path).unwrap();

            let [found, expected] = [&mut restored, &mut fresh].map(|chat| {
                let reply = chat.send_with("more", &greedy(1).logprobs(0));
                reply.output()
            });
            assert!(
                found.usage.cached_tokens > 0,
                "{from} to {to}: {synthetic:?}"
            );
            assert_eq!(found.tokens, expected.tokens);
            assert!((found.logprobs[0].logprob - expected.logprobs[0].logprob).abs() < TOLERANCE);
        }
    }
}

#[test]
fn a_cancelled_prompt_keeps_what_was_evaluated() {
    for synthetic in [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
        Synthetic::hybrid(),
    ] {
        let model = load(&synthetic.width(64).context_length(1 << 16));
        let (mut session, cancel) = (model.session().unwrap(), Cancel::new());
        session.logits(letters(100)).unwrap();
        let reply = session.complete(letters(60_000), &greedy(1).cancel(&cancel));
        let reply = reply.unwrap();
        let output = std::thread::scope(|scope| {
            let reader = scope.spawn(|| reply.finish().unwrap());
            std::thread::sleep(std::time::Duration::from_millis(10));
            cancel.cancel();
            reader.join().unwrap()
        });
        assert_eq!(output.finish_reason, FinishReason::Cancelled);

        // A request that is already cancelled evaluates nothing, and tells how much is cached.
        let probe = session.complete(letters(60_000), &greedy(1).cancel(&cancel));
        let kept = probe.output().usage.cached_tokens;
        assert!(kept >= 100, "{kept} in {model:?}");
        assert_eq!(reused(&mut session, &letters(kept + 5)), kept);
    }
}

#[test]
fn an_idle_slot_between_busy_ones_keeps_its_memory() {
    for synthetic in [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
        Synthetic::hybrid(),
    ] {
        let model = load(&synthetic.width(64));
        let engine = Engine::new(&model, &EngineOptions::new().parallel(3)).unwrap();
        let start = |token: Token, length, tokens| {
            let options = greedy(tokens).ignore_end(true);
            engine.complete(vec![token; length], &options).unwrap()
        };
        // Each takes the slot that has been idle for longest, and then goes on in it.
        for token in [97, 98, 99] {
            start(token, 20, 1).blocking().finish().unwrap();
        }
        for response in [start(97, 21, 200), start(99, 21, 200)] {
            response.blocking().finish().unwrap();
        }
        let middle = start(98, 25, 1).blocking().finish().unwrap();
        assert_eq!(middle.usage.cached_tokens, 20, "{model:?}");
    }
}
