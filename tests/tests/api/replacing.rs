//! Replacing the file of a model that is in use. Windows does not allow that while it is mapped.
#![cfg(unix)]

use std::fs;

use llama_hip::{Engine, EngineOptions, Model};
use tests::Synthetic;

use crate::support::{greedy, in_child, load_file, message, on_cpu};

fn logits(model: &Model) -> Vec<f32> {
    model.session().unwrap().logits("abc").unwrap().to_vec()
}

#[test]
fn an_overwritten_file_fails_each_kind_of_request() {
    in_child(|| {
        for other in [Synthetic::llama().seed(2).gguf().bytes(), Vec::new()] {
            let file = Synthetic::llama().file();
            let model = load_file(&file);
            let (mut session, mut chat) = (model.session().unwrap(), model.chat().unwrap());
            let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
            let mut running = model.complete("a", &greedy(50).ignore_end(true)).unwrap();
            running.events().next().unwrap().unwrap();

            // File times are as coarse as the kernel's tick.
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::write(&file, other).unwrap();
            for error in [
                message(running.finish()),
                message(session.logits("abc")),
                message(chat.send("a").and_then(|reply| reply.finish())),
                message(
                    (engine.complete("a", &greedy(1))).and_then(|sent| sent.blocking().finish()),
                ),
                message(model.session()),
                message(model.embed(["a"])),
            ] {
                assert!(error.contains("overwritten"), "{error}");
            }
        }
    });
}

#[test]
fn a_file_that_is_renamed_over_deleted_or_not_mapped_does_no_harm() {
    let file = Synthetic::llama().file();
    let model = load_file(&file);
    let expected = logits(&model);
    fs::rename(Synthetic::llama().seed(2).file(), &file).unwrap();
    assert_eq!(logits(&model), expected);

    let (mapped, read) = (load_file(&file), on_cpu().mmap(false).load(&file).unwrap());
    let expected = logits(&read);
    fs::remove_file(&file).unwrap();
    assert_eq!(logits(&mapped), expected);

    Synthetic::llama().seed(2).write(&file).unwrap();
    let read = on_cpu().mmap(false).load(&file).unwrap();
    fs::write(&file, "").unwrap();
    assert_eq!(logits(&read), expected);
}
