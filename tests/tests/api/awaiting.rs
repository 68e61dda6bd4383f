//! The async calls, on an executor that is nothing but a parked thread.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use futures_executor::block_on;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use llama_hip::{
    ChatOptions, EmbedOptions, Engine, EngineOptions, Error, Event, FetchStage, Message, Role,
    Source,
};
use tests::{Finished, HfModel, Synthetic};

use crate::support::{greedy, load, load_with, message, on_cpu, tiny};

fn engine() -> Engine {
    block_on(Engine::new_async(&tiny(), &EngineOptions::new())).unwrap()
}

fn short() -> ChatOptions {
    ChatOptions::new().generate(greedy(8).ignore_end(true).logprobs(1))
}

/// As a runtime with several threads needs.
fn sent<F: Future + Send>(future: F) -> F::Output {
    block_on(future)
}

#[test]
fn a_response_is_a_stream_that_ends_with_what_awaiting_it_gives() {
    let (engine, options) = (engine(), short());
    let start = || sent(engine.chat_async([Message::user("Hi")], &options)).unwrap();
    let mut response = start();
    let events: Vec<_> = sent(response.by_ref().try_collect()).unwrap();
    assert!(sent(response.next()).is_none());
    let [pieces @ .., Event::Done(output)] = &events[..] else {
        panic!("{events:?}");
    };
    let texts = pieces.iter().filter_map(|event| match event {
        Event::Text(text) => Some(text.as_str()),
        _ => None,
    });
    assert_eq!(String::from_iter(texts), output.text);
    let again = start();
    assert_eq!(sent(async { again.await }).unwrap().tokens, output.tokens);

    let json = serde_json::to_string(&events).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&json).unwrap(), events);
    assert!(json.contains(r#"{"done":{"text":"#) && json.contains(r#""finish_reason":"length""#));
}

#[test]
fn a_request_is_prepared_off_the_polling_thread_and_dropping_it_frees_its_place() {
    let engine = Engine::new(&tiny(), &EngineOptions::new().parallel(1).queue(0)).unwrap();
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}\
        {% if messages[0].content == 'stall' %}{% endif %}{% endfor %}{% endfor %}{% endfor %}";
    let template = format!(
        "{{{{ messages[0].content }}}}{{% if messages[0].content == 'stall' %}}{endless}{{% endif %}}"
    );
    let options = short().template(template);
    assert!(
        engine
            .chat_async(["stall".into()], &options)
            .now_or_never()
            .is_none()
    );
    let answered = loop {
        match sent(engine.complete_async("Hi", &greedy(2))) {
            Err(Error::QueueFull { .. }) => thread::yield_now(),
            started => break sent(started.unwrap().finish()),
        }
    };
    assert!(answered.is_ok());
}

#[test]
fn a_response_says_when_it_has_left_the_queue() {
    let model = load(&Synthetic::llama().context_length(1 << 20));
    let engine = Engine::new(&model, &EngineOptions::new().parallel(1)).unwrap();
    let endless = || {
        engine
            .complete("Hi", &greedy(8000).ignore_end(true))
            .unwrap()
    };
    let (first, second) = (endless(), endless());
    sent(first.started());
    assert_eq!(second.prompt_tokens(), model.tokenize("Hi").unwrap().len());
    assert!(second.started().now_or_never().is_none());
    drop(first);
    sent(second.started());
}

#[test]
fn a_conversation_keeps_its_history_as_a_chat_does() {
    let engine = engine();
    let (conversation, mut chat) = (
        engine.conversation(short()),
        engine.model().chat_with(short()).unwrap(),
    );
    for text in ["One", "Two"] {
        sent(sent(conversation.send(text)).unwrap().finish()).unwrap();
        chat.send(text).output();
    }
    assert_eq!(conversation.messages(), chat.messages());
    assert_eq!(
        sent(conversation.count_tokens()).unwrap(),
        chat.count_tokens().unwrap()
    );

    let running = sent(conversation.send("Three")).unwrap();
    assert!(message(sent(conversation.clone().send("Four"))).contains("still running"));
    drop(running);
    assert!(matches!(
        sent(conversation.send("x ".repeat(9000))),
        Err(Error::TooLong { .. })
    ));
    let roles = Vec::from_iter(conversation.messages().iter().map(|message| message.role));
    assert_eq!(roles, [Role::User, Role::Assistant].repeat(3));
}

#[test]
fn a_conversation_overflows_and_gives_typed_answers() {
    let model = load_with(&Synthetic::llama(), on_cpu().context_size(256));
    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    let conversation = engine.conversation(ChatOptions::new().generate(greedy(8)));
    let turn = |_| {
        sent(
            sent(conversation.send("Say something more."))
                .unwrap()
                .finish(),
        )
        .unwrap()
    };
    let omitted = Vec::from_iter(
        (0..12)
            .map(turn)
            .map(|output| output.usage.omitted_messages),
    );
    assert!(
        omitted.is_sorted() && omitted[0] == 0 && omitted[11] > 0,
        "{omitted:?}"
    );
    let answer: bool = sent(conversation.ask("Yes?")).unwrap();
    assert_eq!(conversation.messages()[25].content, answer.to_string());
}

#[test]
fn a_load_takes_a_source_and_reports_every_stage_from_the_start() {
    let (folder, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    HfModel::named("llama3")
        .unwrap()
        .write(folder.path())
        .unwrap();
    let source = Source::parse(folder.path())
        .unwrap()
        .import_cache(cache.path());
    let stages = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&stages);
    let options = on_cpu().on_stage(move |now| seen.lock().unwrap().push(now.stage));
    assert!(
        sent(options.load_async(&source))
            .unwrap()
            .path()
            .starts_with(cache.path())
    );
    let mut stages = stages.lock().unwrap();
    stages.dedup();
    assert_eq!(
        *stages,
        [
            FetchStage::Check,
            FetchStage::Import,
            FetchStage::Check,
            FetchStage::Load
        ]
    );
}

#[test]
fn dropping_a_load_cancels_it() {
    let file = Synthetic::llama().file();
    let ((go_on, gate), (report, stages)) = (mpsc::channel::<()>(), mpsc::channel());
    let gate = Mutex::new(gate);
    let options = on_cpu().on_stage(move |now| {
        report.send(now.stage).unwrap();
        let _ = gate.lock().unwrap().recv();
    });
    assert!(options.load_async(&file).now_or_never().is_none());
    drop((options, go_on));
    assert_eq!(Vec::from_iter(stages), [FetchStage::Check]);
}

#[test]
fn awaited_embeddings_are_the_same() {
    let (model, options) = (load(&Synthetic::encoder()), EmbedOptions::new());
    let calls = ["a cat", "a dog"].map(|text| model.embed_async([text], &options));
    let found = sent(futures_util::future::try_join_all(calls)).unwrap();
    assert_eq!(found[1].vectors, model.embed(["a dog"]).unwrap().vectors);
    let refused = sent(model.rerank_async("a", ["b"], &Default::default()));
    assert!(matches!(refused, Err(Error::Unsupported { .. })));
}
