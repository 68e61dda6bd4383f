//! What a chat and a conversation both do with a history, and what a window shows of a model.

use futures_executor::block_on;
use llama_hip::testing::ScriptedModel;
use llama_hip::{
    Cancel, ChatOptions, Conversation, Engine, EngineOptions, FinishReason, GenerateOptions,
    Message, Output,
};
use serde_json::json;
use tests::Synthetic;

use crate::support::{assert_as_fresh, forgetful, greedy, load, load_exact, on_cpu, tiny};

fn send(conversation: &Conversation, text: &str) -> Output {
    block_on(async { conversation.send(text).await?.await }).unwrap()
}

#[test]
fn a_fork_goes_its_own_way_from_the_cache() {
    for synthetic in forgetful().into_iter().chain([Synthetic::llama()]) {
        let (model, long) = (load_exact(synthetic, on_cpu()), "word ".repeat(60));
        let options = ChatOptions::new().generate(greedy(2).logprobs(1).logit_bias(97, 100.0));
        let mut chat = model.chat_with(options.clone()).unwrap();
        let conversation = Engine::new(&model, &EngineOptions::new())
            .unwrap()
            .conversation(options);
        let first = chat.send(&long).unwrap().finish().unwrap();
        send(&conversation, &long);
        let outputs = [
            chat.fork().unwrap().send("Left").unwrap().finish().unwrap(),
            send(&conversation.fork(), "Left"),
        ];
        for output in outputs {
            assert!(
                output.usage.cached_tokens >= first.usage.prompt_tokens,
                "{model:?}"
            );
            assert_as_fresh(&model, &output);
        }
        assert!(chat.messages().len() == 2 && conversation.messages() == chat.messages());
    }
}

#[test]
fn regenerating_replaces_the_last_reply_only_if_it_starts() {
    let model = ScriptedModel::saying("New.").load().unwrap();
    let old = [Message::user("Hi"), Message::assistant("Old.")];
    let mut chat = model.chat().unwrap();
    let mut conversation = Engine::new(&model, &EngineOptions::new())
        .unwrap()
        .conversation(ChatOptions::new());
    chat.set_messages(old.clone());
    conversation.set_messages(old.clone());
    for (temperature, expected) in [(-1.0, "Old."), (0.0, "New."), (0.0, "New.")] {
        let options = ChatOptions::new().generate(GenerateOptions::new().temperature(temperature));
        chat.set_options(options.clone()).unwrap();
        conversation.set_options(options);
        _ = chat.regenerate().and_then(|reply| reply.finish());
        _ = block_on(async { conversation.regenerate().await?.await });
        assert_eq!(
            chat.messages(),
            [old[0].clone(), Message::assistant(expected)]
        );
        assert_eq!(conversation.messages(), chat.messages());
    }
}

#[test]
fn each_opens_what_the_other_saved() {
    let (model, folder) = (
        ScriptedModel::saying("Yes.").load().unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let path = folder.path().join("chat");
    let mut chat = model.chat().unwrap();
    let conversation = Engine::new(&model, &EngineOptions::new())
        .unwrap()
        .conversation(ChatOptions::new());
    chat.set_system("Be brief.");
    chat.send("One").unwrap().finish().unwrap();
    chat.save(&path).unwrap();
    block_on(conversation.restore(&path)).unwrap();
    assert_eq!(conversation.messages(), chat.messages());

    let response = block_on(conversation.send("Two")).unwrap();
    conversation.set_system("Be kind.");
    block_on(response.finish()).unwrap();
    block_on(conversation.save(&path)).unwrap();
    chat.restore(&path).unwrap();
    let texts = Vec::from_iter(chat.messages().iter().map(|it| &it.content));
    assert_eq!(texts, ["Be kind.", "One", "Yes.", "Two", "Yes."]);
}

#[test]
fn a_replys_handle_stops_that_reply_alone() {
    let (model, shared) = (
        ScriptedModel::saying("On").endlessly().load().unwrap(),
        Cancel::new(),
    );
    let options = ChatOptions::new().generate(greedy(30_000).cancel(&shared));
    let mut chat = model.chat_with(options).unwrap();
    let mut reply = chat.send("Hi").unwrap();
    reply.next().unwrap().unwrap();
    reply.cancel_handle().cancel();
    assert_eq!(
        reply.finish().unwrap().finish_reason,
        FinishReason::Cancelled
    );
    assert!(!shared.is_cancelled() && chat.regenerate().unwrap().nth(5).is_some());
}

#[test]
fn a_window_can_show_errors_and_knows_of_tools() {
    let error = tiny().complete("", &greedy(1)).unwrap_err();
    assert_eq!(
        json!(error),
        json!({"message": error.message(), "fix": error.fix()})
    );
    assert!(json!(tiny().placement().cpu_reason())["fix"].is_string());
    assert!(ScriptedModel::saying("Hi").load().unwrap().takes_tools());
    assert!(!tiny().takes_tools() && !load(&Synthetic::encoder()).takes_tools());
}
