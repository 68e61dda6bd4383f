//! Random calls, in random order, on objects that move between threads and are dropped at random.

use std::path::Path;
use std::sync::Mutex;

use llama_hip::{
    Cancel, Chat, Constraint, Engine, EngineOptions, Error, GenerateOptions, Model, Reply, Result,
    Session,
};
use tests::{Rng, Synthetic};

use crate::support::{in_child, letters, on_cpu, seed};

enum Object {
    Model(Model),
    Session(Box<Session>),
    Chat(Box<Chat>),
    Engine(Engine),
    Reply(Reply<'static>),
}

fn options(rng: &mut Rng, cancel: &Cancel) -> Result<GenerateOptions> {
    let options = GenerateOptions::new()
        .seed(rng.bits())
        .max_tokens(rng.below(6))
        .top_k(rng.below(3) * 20)
        .cancel(cancel);
    Ok(match rng.below(8) {
        0 => options.constraint(Constraint::gbnf("root ::= [a-f]+")?),
        1 => options.constraint(Constraint::regex("ab[0-9]{2}")?),
        2 => options.logprobs(2).stop("a"),
        3 => options.temperature(-1.0),
        _ => options,
    })
}

fn read_some(rng: &mut Rng, reply: &mut Reply<'_>) -> Result<()> {
    reply
        .events()
        .take(rng.below(4))
        .try_for_each(|event| event.map(drop))
}

/// Makes one call on `object`, which may give a new object.
fn act(
    rng: &mut Rng,
    object: &mut Object,
    cancel: &Cancel,
    saved: &Path,
) -> Result<Option<Object>> {
    let (options, prompt) = (
        options(rng, cancel)?,
        letters(*rng.pick(&[0, 1, 3, 9, 20, 97])),
    );
    match (object, rng.below(5)) {
        (Object::Model(model), 0) => return Ok(Some(Object::Session(model.session()?.into()))),
        (Object::Model(model), 1) => return Ok(Some(Object::Chat(Box::new(model.chat()?)))),
        (Object::Model(model), 2) => {
            return Ok(Some(Object::Engine(Engine::new(
                model,
                &EngineOptions::new().parallel(3).queue(1),
            )?)));
        }
        (Object::Model(model), 3) => {
            return Ok(Some(Object::Reply(model.complete(prompt, &options)?)));
        }
        (Object::Model(model), _) => drop(model.embed([model.detokenize(&prompt)?])?),
        (Object::Session(session), 0) => session.clear(),
        (Object::Session(session), 1) => assert!(
            session
                .logits(prompt)?
                .iter()
                .all(|logit| logit.is_finite())
        ),
        (Object::Session(session), _) => read_some(rng, &mut session.complete(prompt, &options)?)?,
        (Object::Chat(chat), 0) => chat.save(saved)?,
        (Object::Chat(chat), 1) => chat.restore(saved)?,
        (Object::Chat(chat), 2) => drop(chat.messages_mut().pop()),
        (Object::Chat(chat), _) => read_some(rng, &mut chat.send_with("hi", &options)?)?,
        (Object::Engine(engine), _) => {
            return Ok(Some(Object::Reply(
                engine.complete(prompt, &options)?.blocking(),
            )));
        }
        (Object::Reply(_), 0) => cancel.cancel(),
        (Object::Reply(_), 1) => drop(llama_hip::gpus()?),
        (Object::Reply(reply), _) => read_some(rng, reply)?,
    }
    Ok(None)
}

#[test]
fn random_calls_from_four_threads_fail_only_for_their_inputs() {
    in_child(|| {
        let files = [
            Synthetic::llama(),
            Synthetic::sliding_window(),
            Synthetic::recurrent(),
            Synthetic::encoder(),
        ]
        .map(|model| model.file());
        let (pool, cancel, folder) = (
            Mutex::new(Vec::new()),
            Cancel::new(),
            tempfile::tempdir().unwrap(),
        );
        let take = |rng: &mut Rng| {
            let mut pool = pool.lock().unwrap();
            let index = rng.below(pool.len() + 1);
            (index < pool.len()).then(|| pool.swap_remove(index))
        };
        let run = |thread: u64| {
            let (mut rng, mut successes) = (Rng::new(seed() * 4 + thread), 0);
            for _ in 0..200 {
                let load = |rng: &mut Rng| {
                    Object::Model(on_cpu().context_size(96).load(rng.pick(&files)).unwrap())
                };
                let mut object = take(&mut rng).unwrap_or_else(|| load(&mut rng));
                match act(&mut rng, &mut object, &cancel, &folder.path().join("chat")) {
                    Ok(made) => {
                        pool.lock().unwrap().extend(made);
                        successes += 1;
                    }
                    Err(
                        Error::InvalidInput { .. }
                        | Error::TooLong { .. }
                        | Error::Unsupported { .. }
                        | Error::UnknownToken { .. }
                        | Error::QueueFull { .. }
                        | Error::SavedChat { .. },
                    ) => cancel.reset(),
                    Err(error) => panic!("{error}"),
                }
                if rng.below(5) > 0 {
                    pool.lock().unwrap().push(object);
                }
            }
            assert!(successes > 80, "only {successes} calls succeeded");
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|thread| drop(scope.spawn(move || run(thread))))
        });
    });
}
