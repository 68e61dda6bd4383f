//! A model's own multi-token head is found with no option, and one that cannot serve costs only speed.

use std::path::{Path, PathBuf};

use llama_hip::{DraftCount, Engine, EngineOptions, Model, ModelOptions, Output};
use tests::{Finished, Gguf, Head, Rng, Synthetic};

use crate::support::{greedy, in_child, load, logged, message, on_cpu, random_letters};

fn hybrid(accuracy: f32) -> Synthetic {
    let head = Head::Known {
        accuracy,
        context: 0.0,
    };
    Synthetic::delta_hybrid().layers(8).head(head)
}

/// Too short to come round to a token again, so that nothing but a head has drafts.
fn answer(model: &Model) -> Output {
    model
        .complete("Hello", &greedy(12).ignore_end(true))
        .output()
}

fn write(folder: &Path, name: &str, gguf: &Gguf) -> PathBuf {
    gguf.write(&folder.join(name)).unwrap();
    folder.join(name)
}

#[test]
fn a_head_is_asked_as_long_as_it_is_right() {
    // The penalty keeps the text from repeating itself.
    let options = greedy(100).ignore_end(true).presence_penalty(0.01);
    let [always, never] = [1.0, 0.0].map(|accuracy| {
        let model = load(&hybrid(accuracy).vocabulary_size(4096));
        model.complete("Hello", &options).output().usage
    });
    let DraftCount {
        drafted, accepted, ..
    } = always.drafts.head;
    assert!(accepted > 60 && drafted < accepted + 5, "{always:?}");
    assert_eq!(
        always.accepted_tokens,
        accepted + always.drafts.ngram.accepted
    );
    assert!((1..12).contains(&never.drafts.head.drafted), "{never:?}");
}

#[test]
fn one_that_is_never_right_takes_no_row_in_later_replies() {
    let options = greedy(100).ignore_end(true).presence_penalty(0.01);
    let model = load(&hybrid(0.0).vocabulary_size(4096));
    let mut session = model.session().unwrap();
    let [first, second] = ["Hello", "Goodbye"].map(|prompt| {
        let usage = session.complete(prompt, &options).output().usage;
        usage.drafts.head.drafted
    });
    assert!(first > 0 && second == 0, "{first}, and then {second}");
}

#[test]
fn it_drafts_for_several_requests_at_once() {
    let model = load(&hybrid(1.0));
    let engine = Engine::new(&model, &EngineOptions::new().parallel(3)).unwrap();
    let start = |seed| {
        engine.complete(
            random_letters(&mut Rng::new(seed), 9),
            &greedy(12).ignore_end(true),
        )
    };
    for response in [1, 2, 3].map(start) {
        let usage = response.unwrap().blocking().finish().unwrap().usage;
        assert!(usage.drafts.head.accepted > 0, "{usage:?}");
    }
}

#[test]
fn one_in_a_file_of_its_own_is_found_beside_the_model_or_named() {
    let (folder, (model, head)) = (tempfile::tempdir().unwrap(), hybrid(1.0).with_head_apart());
    let model = write(folder.path(), "模型 9B-Q4_K_M.gguf", &model);
    let accepted = |options: ModelOptions| {
        answer(&options.load(&model).unwrap())
            .usage
            .drafts
            .head
            .accepted
    };
    let named = write(folder.path(), "head.bin", &head);
    write(folder.path(), "mtp-another-Q8_0.gguf", &head);
    assert_eq!(accepted(on_cpu()), 0);
    assert!(accepted(on_cpu().draft(&named)) > 5);
    write(folder.path(), "MTP-模型 9B-Q8_0.gguf", &head);
    assert!(accepted(on_cpu()) > 5);
    assert_eq!(accepted(on_cpu().speculate(false)), 0);
    assert!(message(on_cpu().load(&named)).contains("a draft head"));
}

#[test]
fn one_that_cannot_serve_changes_no_token_and_the_log_says_why() {
    in_child(|| {
        let (model, sound) = hybrid(1.0).with_head_apart();
        let edited = |edit: fn(&mut Gguf)| {
            let mut head = sound.clone();
            edit(&mut head);
            head.bytes()
        };
        let head_of = |model: Synthetic| model.with_head_apart().1.bytes();
        let folder = tempfile::tempdir().unwrap();
        let (model, head) = (
            write(folder.path(), "m.gguf", &model),
            folder.path().join("mtp-m.gguf"),
        );
        let expected = answer(&on_cpu().load(&model).unwrap()).tokens;
        for (bytes, reason) in [
            (
                sound.bytes()[..sound.bytes().len() / 2].to_vec(),
                "mtp-m.gguf",
            ),
            (b"<html>".to_vec(), "mtp-m.gguf"),
            (
                edited(|it| it.tensors.retain(|it| !it.name.contains("hnorm"))),
                "hnorm",
            ),
            (
                edited(|it| it.tensor("blk.8.attn_k.weight").shape[1] *= 2),
                "attn_k",
            ),
            (
                edited(|it| it.set("general.architecture", "eagle3")),
                "eagle3",
            ),
            (head_of(hybrid(1.0).width(256)), "another width"),
            (
                head_of(hybrid(1.0).vocabulary_size(4096)),
                "another vocabulary",
            ),
            (head_of(Synthetic::gemma4()), "for Gemma 4"),
        ] {
            std::fs::write(&head, bytes).unwrap();
            for options in [on_cpu(), on_cpu().draft(&head)] {
                let (output, log) = logged(|| answer(&options.load(&model).unwrap()));
                assert_eq!(
                    (&output.tokens, output.usage.drafts.head.drafted),
                    (&expected, 0)
                );
                let says_why = |line: &str| line.contains("is not used") && line.contains(reason);
                assert!(log.lines().any(says_why), "{reason}: {log}");
            }
        }
    });
}

#[test]
fn so_it_is_with_a_damaged_one_in_the_models_file() {
    const PROJECTION: &str = "blk.8.nextn.eh_proj.weight";
    in_child(|| {
        let folder = tempfile::tempdir().unwrap();
        let expected = answer(&load(&hybrid(1.0))).tokens;
        let log_after = |edit: &dyn Fn(&mut Gguf)| {
            let mut gguf = hybrid(1.0).gguf();
            edit(&mut gguf);
            let path = write(folder.path(), "m.gguf", &gguf);
            let (output, log) = logged(|| answer(&on_cpu().load(&path).unwrap()));
            assert_eq!(output.tokens, expected, "{log}");
            log
        };
        let without = |part| log_after(&|it| it.tensors.retain(|it| !it.name.contains(part)));
        log_after(&|it| it.tensor(PROJECTION).set_values(|_, _| f32::NAN));
        without("blk.8.");
        let misshapen = log_after(&|it| it.tensor(PROJECTION).shape = vec![128, 256]);
        let lacking = ["eh_proj", "hnorm", "blk.8.ffn_down"].map(|part| (without(part), part));
        for (log, reason) in lacking.into_iter().chain([(misshapen, PROJECTION)]) {
            let says_why = |line: &str| line.contains("is not used") && line.contains(reason);
            assert!(log.lines().any(says_why), "{reason}: {log}");
        }
    });
}
