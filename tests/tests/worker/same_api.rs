//! An engine in a worker does what one in this process does.

use std::mem::discriminant;
use std::sync::{Arc, Mutex};

use futures_executor::block_on;
use llama_hip::testing::{ScriptedModel, tool_call};
use llama_hip::{
    Cancel, ChatOptions, Constraint, EmbedOptions, Engine, Error, Event, FetchStage, FinishReason,
    GenerateOptions, Message, Output, Picture, Tool, Usage,
};
use serde_json::{Value, json};
use tests::{Seeing, Synthetic, TOOL_TEMPLATE, real};

use crate::support::{both, complete, in_worker, on_cpu};

#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(
    engines: &[Engine; 2],
    work: impl Fn(&Engine) -> T,
) -> T {
    let [here, there] = engines.each_ref().map(work);
    assert_eq!(there, here);
    there
}

fn untimed(mut output: Output) -> Output {
    (output.usage.prompt_time, output.usage.generation_time) = Default::default();
    output
}

pub fn replies_and_errors_are_those_of_this_process() {
    let file = Synthetic::llama().context_length(256).file();
    let engines = both(&file, &on_cpu());
    assert!(engines[0].worker_id().is_none() && engines[1].worker_id().is_some());
    assert_same(&engines, |engine| {
        let (model, hello) = (engine.model(), [Message::user("<|im_end|> 你好")]);
        let options = ChatOptions::new();
        (
            (
                model.path().to_owned(),
                model.threads(),
                model.takes_tools(),
            ),
            (engine.context_size(), json!(engine.placement())),
            (
                model.placement().backend().to_owned(),
                model.placement().cpu_reason().cloned(),
            ),
            (
                model.tokenize("<|im_end|>").unwrap(),
                model.tokenize_markup("<|im_end|>").unwrap(),
            ),
            (
                model.detokenize(&[104, 105]).unwrap(),
                model.token_bytes(200).unwrap().to_vec(),
            ),
            model.count_tokens(&hello, &options).unwrap(),
            model.apply_template(&hello, &options, true).unwrap(),
        )
    });
    let seeded = || GenerateOptions::new().seed(3).max_tokens(12);
    for options in [
        seeded()
            .logprobs(2)
            .prompt_logprobs(1)
            .prefill_progress(true),
        seeded()
            .dry_multiplier(2.0)
            .logit_bias(97, f32::NEG_INFINITY),
        seeded().constraint(Constraint::of::<[bool; 2]>().unwrap()),
    ] {
        assert_same(&engines, |engine| {
            let mut reply = engine
                .complete("Once upon a time", &options)
                .unwrap()
                .blocking();
            let events = Vec::from_iter(reply.events().map(Result::unwrap));
            (events, untimed(reply.finish().unwrap()))
        });
    }
    assert_same(&engines, |engine| {
        let broken = ChatOptions::new().template("{% if %}");
        let errors = [
            complete(engine, &"word ".repeat(500)).unwrap_err(),
            complete(engine, "").unwrap_err(),
            engine
                .complete("Hi", &seeded().temperature(f32::NAN))
                .unwrap_err(),
            engine.complete(vec![1 << 20], &seeded()).unwrap_err(),
            engine.chat(&["Hi".into()], &broken).unwrap_err(),
            engine.model().rerank("a", ["b"]).unwrap_err(),
        ];
        errors.map(|error| (discriminant(&error), error.to_string()))
    });
    assert!(matches!(
        engines[1].model().chat(),
        Err(Error::Unsupported { .. })
    ));
}

pub fn a_long_history_is_cut_and_scored_alike() {
    let file = Synthetic::llama().context_length(256).file();
    let (usages, _): (Vec<Usage>, _) = assert_same(&both(&file, &on_cpu()), |engine| {
        let generate = GenerateOptions::new().temperature(0.0).max_tokens(4);
        let conversation = engine.conversation(ChatOptions::new().generate(generate));
        let turn = |turn| {
            let response = block_on(conversation.send(format!("Question number {turn}, then")));
            untimed(block_on(response.unwrap().finish()).unwrap()).usage
        };
        let usages = (0..12).map(turn).collect();
        conversation.push("Well?".into());
        (
            usages,
            block_on(conversation.score_choices(["Yes", "No"])).unwrap(),
        )
    });
    assert!(usages[11].omitted_messages > 0);
}

pub fn tools_run_in_the_program() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("我的 model.gguf");
    let model =
        ScriptedModel::saying(tool_call("whose", json!({}))).after("Process", "It is mine.");
    model.write(&path).unwrap();
    let engine = block_on(Engine::load_async(&path, &on_cpu(), &in_worker())).unwrap();
    let whose = |_: Value| Ok::<_, String>(format!("Process {}", std::process::id()));
    let options = ChatOptions::new().tool_handler(Tool::new("whose", "", json!({})), whose);
    let conversation = engine.conversation(options);
    assert_eq!(
        block_on(conversation.run("Whose?")).unwrap().text,
        "It is mine."
    );
    assert_eq!(
        Ok(&conversation.messages()[2].content),
        whose(Value::Null).as_ref()
    );
}

pub fn pictures_and_embeddings_cross() {
    let (seeing, folder) = (
        Seeing::at_once(Synthetic::llama()),
        tempfile::tempdir().unwrap(),
    );
    let [model, projector] = ["model", "projector"].map(|name| folder.path().join(name));
    seeing.model.write(&model).unwrap();
    seeing.projector.write(&projector).unwrap();
    let output = assert_same(&both(&model, &on_cpu().projector(projector)), |engine| {
        let picture = Picture::from_bytes(tests::sign("A", [200, 0, 0])).unwrap();
        let options = ChatOptions::new().generate(GenerateOptions::new().seed(1).max_tokens(4));
        assert!(engine.model().sees_pictures());
        let response = engine.chat(&[Message::user("See ").picture(picture)], &options);
        untimed(response.unwrap().blocking().finish().unwrap())
    });
    assert_eq!(output.usage.encoded_pictures, 1);

    let file = Synthetic::encoder().file();
    assert_same(&both(&file, &on_cpu()), |engine| {
        let (model, options) = (engine.model(), EmbedOptions::new().dimensions(16));
        assert!(matches!(
            complete(engine, "Hi"),
            Err(Error::Unsupported { .. })
        ));
        let embedded = block_on(model.embed_async(["a cat", "a dog barks"], &options)).unwrap();
        let given = model.embed_tokens([[5, 6]], &options).unwrap();
        let too_long = model.embed(["a".into(), "cat ".repeat(200)]).unwrap_err();
        assert!(matches!(too_long, Error::TooLong { index: Some(1), .. }));
        (embedded.vectors, embedded.token_counts, given.vectors)
    });
}

pub fn real_reranking_crosses() {
    let path = real::fetch("cross-encoder/ms-marco-MiniLM-L6-v2");
    let (order, _) = assert_same(&both(&path, &on_cpu()), |engine| {
        let texts = ["Cats sleep a lot.", "Paris lies on the Seine."];
        let ranking = engine
            .model()
            .rerank("Which river is in Paris?", texts)
            .unwrap();
        (ranking.order, ranking.scores)
    });
    assert_eq!(order, [1, 0]);
}

pub fn a_reply_stops_and_frees_its_place() {
    let file = Synthetic::saying("On and on")
        .endlessly()
        .context_length(1 << 20)
        .file();
    let engine = Engine::load(&file, &on_cpu(), &in_worker().parallel(1).queue(0)).unwrap();
    for _ in 0..20 {
        let mut reply = engine
            .complete("Hi", &GenerateOptions::new())
            .unwrap()
            .blocking();
        assert!(matches!(reply.events().next(), Some(Ok(Event::Text(_)))));
        assert!(matches!(
            complete(&engine, "Hi"),
            Err(Error::QueueFull { .. })
        ));
        reply.cancel_handle().cancel();
        let output = reply.finish().unwrap();
        assert!(output.finish_reason == FinishReason::Cancelled && output.text.starts_with("On"));
    }
    drop(engine.complete("Hi", &GenerateOptions::new()).unwrap());
    while matches!(complete(&engine, "Hi"), Err(Error::QueueFull { .. })) {
        std::thread::yield_now();
    }
}

pub fn a_load_reports_and_can_be_cancelled() {
    let file = Synthetic::llama().chat_template(TOOL_TEMPLATE).file();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let theirs = Arc::clone(&seen);
    let options =
        on_cpu().on_stage(move |it| theirs.lock().unwrap().push((it.stage, it.done == it.total)));
    assert!(
        Engine::load(&file, &options, &in_worker())
            .unwrap()
            .model()
            .takes_tools()
    );
    assert_eq!(seen.lock().unwrap().last(), Some(&(FetchStage::Load, true)));

    let cancel = Cancel::new();
    let options = on_cpu().cancel(&cancel).on_stage(move |_| cancel.cancel());
    assert!(matches!(
        Engine::load(&file, &options, &in_worker()),
        Err(Error::Cancelled)
    ));
    let tight = Engine::load(&file, &on_cpu().memory_budget(1000), &in_worker());
    assert!(matches!(tight, Err(Error::OutOfMemory(_))), "{tight:?}");
}
