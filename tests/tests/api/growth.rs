//! A cache is reused only where a fresh evaluation would give the same logits, and is kept wherever it would.

use llama_hip::{Cancel, Engine, EngineOptions, FinishReason, Model, Session, Token};
use tests::Synthetic;

use crate::support::{
    forgetful, greedy, greedy_chat, largest_difference, letters, load, load_exact, load_file,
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

#[test]
fn long_rope_changes_its_factors_at_the_original_length_even_within_a_reply() {
    let file = llama().long_rope(256).file();
    let sized = |tokens| on_cpu().context_size(tokens).load(&file).unwrap();
    let logits =
        |model: &Model, prompt: &[Token]| model.session().unwrap().logits(prompt).unwrap().to_vec();
    let (fitted, short, long) = (load_file(&file), sized(256), sized(512));
    let prompt = letters(250);
    assert_eq!(logits(&fitted, &prompt), logits(&short, &prompt));
    assert!(
        largest_difference(&logits(&short, &prompt), &logits(&long, &prompt)) > 10.0 * TOLERANCE
    );

    let mut session = fitted.session().unwrap();
    let reply = session.complete(&prompt, &greedy(12).ignore_end(true));
    let whole = [prompt, reply.unwrap().finish().unwrap().tokens].concat();
    assert!(
        largest_difference(session.logits(&whole).unwrap(), &logits(&long, &whole)) < TOLERANCE
    );
}

#[test]
fn a_saved_chat_is_used_in_a_context_of_another_size_if_that_computes_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chat");
    for (synthetic, depends_on_size) in [
        (llama(), false),
        (scaled("linear"), false),
        (scaled("yarn"), false),
        (llama().rope_factors(), false),
        (small(Synthetic::sliding_window()), false),
        (small(Synthetic::recurrent()), false),
        (small(Synthetic::hybrid()), false),
        (llama().long_rope(512), true),
    ] {
        let file = synthetic.file();
        let chat = |size| greedy_chat(&on_cpu().context_size(size).load(&file).unwrap(), 1);
        for (from, to, crosses) in [(256, 512, false), (512, 1024, true), (1024, 256, true)] {
            let (mut saved, mut restored, mut fresh) = (chat(from), chat(to), chat(to));
            saved.send("a first question").unwrap().finish().unwrap();
            saved.save(&path).unwrap();
            restored.restore(&path).unwrap();
            // Without its cache, a file is its first line.
            let bytes = std::fs::read(&path).unwrap();
            std::fs::write(&path, bytes.split(|&byte| byte == b'\n').next().unwrap()).unwrap();
            fresh.restore(&path).unwrap();

            let [found, expected] = [&mut restored, &mut fresh].map(|chat| {
                let reply = chat.send_with("more", &greedy(1).logprobs(0));
                reply.unwrap().finish().unwrap()
            });
            let is_reused = found.usage.cached_tokens > 0;
            assert_eq!(
                is_reused,
                !(depends_on_size && crosses),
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
        let kept = probe.unwrap().finish().unwrap().usage.cached_tokens;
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
