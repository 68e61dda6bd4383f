//! Functions as tools, and a context that fills with their results.

use std::sync::{Arc, Mutex, mpsc};

use futures_executor::block_on;
use futures_util::future::{AbortHandle, Abortable, pending};
use futures_util::{FutureExt, StreamExt};
use llama_hip::{
    Cancel, ChatOptions, Engine, EngineOptions, Error, FinishReason, GenerateOptions, Message,
    Model, Role, Tool, ToolCall, ToolChoice,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tests::{Finished, Synthetic, TOOL_TEMPLATE};

use crate::support::{greedy, load_with, message, on_cpu};

#[derive(Deserialize, JsonSchema)]
struct Switch {
    /// Whether the lamp is to shine.
    on: bool,
}

fn model() -> Model {
    load_with(
        &Synthetic::llama().chat_template(TOOL_TEMPLATE),
        on_cpu().context_size(1024),
    )
}

fn calling() -> ChatOptions {
    let generate = greedy(300)
        .tool_choice(ToolChoice::Required)
        .parallel_tool_calls(false);
    ChatOptions::new().reasoning(false).generate(generate)
}

fn lamp(Switch { on }: Switch) -> Result<serde_json::Value, String> {
    Ok(json!({"lit": on}))
}

/// What the model was told of its one call, after which it replied in text.
fn told(messages: &[Message]) -> (&ToolCall, &str) {
    let roles = Vec::from_iter(messages.iter().map(|message| message.role));
    assert_eq!(
        roles,
        [Role::User, Role::Assistant, Role::Tool, Role::Assistant],
        "{messages:?}"
    );
    let call = &messages[1].tool_calls[0];
    assert_eq!(messages[2].tool_call_id.as_ref(), Some(&call.id));
    (call, &messages[2].content)
}

#[test]
fn a_result_an_error_and_a_refusal_each_go_back_to_the_model() {
    let model = model();
    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    let reviewed = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reviewed);
    let refuse = move |call: &ToolCall| {
        seen.lock().unwrap().push(call.name.clone());
        Err("not at night".to_owned())
    };
    let never = |_: Switch| -> Result<(), String> { panic!("it was refused") };
    for (options, expected) in [
        (calling().function("lamp", "", lamp), r#"{"lit":ON}"#),
        (
            calling().function("lamp", "", |_: Switch| Ok::<_, String>("done")),
            "done",
        ),
        (
            calling().function("lamp", "", |_: Switch| Err::<(), _>("no bulb")),
            "Error: no bulb",
        ),
        (
            calling().function("lamp", "", never).review_calls(refuse),
            "Error: the call was refused: not at night",
        ),
    ] {
        let (mut chat, conversation) = (
            model.chat_with(options.clone()).unwrap(),
            engine.conversation(options),
        );
        assert!(chat.run("Light!").unwrap().tool_calls.is_empty());
        block_on(conversation.run("Light!")).unwrap();
        for messages in [chat.messages(), &conversation.messages()] {
            let (call, told) = told(messages);
            assert_eq!(
                told,
                expected.replace("ON", &call.parse::<Switch>().unwrap().on.to_string())
            );
        }
    }
    assert_eq!(*reviewed.lock().unwrap(), ["lamp"; 2]);
}

#[test]
fn only_a_conversation_awaits_a_function() {
    let (model, options) = (
        model(),
        calling().async_function("lamp", "", async |switch| lamp(switch)),
    );
    assert!(
        message(model.chat_with(options.clone()).unwrap().run("Light!")).contains("conversation")
    );
    let conversation = Engine::new(&model, &EngineOptions::new())
        .unwrap()
        .conversation(options);
    let running = std::thread::scope(|scope| {
        let run = conversation.run("Light!");
        scope.spawn(|| block_on(run)).join()
    });
    running.unwrap().unwrap();
    assert!(told(&conversation.messages()).1.contains("lit"));
}

const CANCELLED: &str = "Error: the call was cancelled, and has no result";

/// It calls `lamp` twice, and says "Done." once it has any result.
fn calling_twice() -> Model {
    let call = "<tool_call>\n{\"name\": \"lamp\", \"arguments\": {\"on\": true}}\n</tool_call>";
    let scripted = Synthetic::saying([call, call].join("\n"))
        .after("cancelled", "Done.")
        .after("shines", "Done.");
    load_with(&scripted.chat_template(TOOL_TEMPLATE), on_cpu())
}

/// The results of the two calls, which must come right after them.
fn results(messages: &[Message]) -> [&str; 2] {
    [0, 1].map(|index| {
        let (call, result) = (&messages[1].tool_calls[index], &messages[2 + index]);
        assert_eq!(result.tool_call_id.as_ref(), Some(&call.id), "{messages:?}");
        result.content.as_str()
    })
}

#[test]
fn no_function_starts_once_the_flag_is_raised() {
    let model = calling_twice();
    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    for (is_raised_in_review, expected) in [(true, [CANCELLED; 2]), (false, ["shines", CANCELLED])]
    {
        let cancel = Cancel::new();
        let (in_review, in_function) = (cancel.clone(), cancel.clone());
        let function = move |_: Switch| {
            assert!(!in_function.is_cancelled());
            in_function.cancel();
            Ok::<_, String>("shines")
        };
        let review = move |_: &ToolCall| {
            is_raised_in_review.then(|| in_review.cancel());
            Ok(())
        };
        let options = ChatOptions::new().generate(GenerateOptions::new().cancel(&cancel));
        let options = options.function("lamp", "", function).review_calls(review);
        let mut chat = model.chat_with(options.clone()).unwrap();
        let conversation = engine.conversation(options);
        let of_chat = (chat.run("Light!"), chat.messages().to_vec());
        cancel.reset();
        let of_conversation = (
            block_on(conversation.run("Light!")),
            conversation.messages(),
        );
        for (output, messages) in [of_chat, of_conversation] {
            assert_eq!(output.unwrap().finish_reason, FinishReason::Cancelled);
            assert_eq!((messages.len(), results(&messages)), (4, expected));
        }
    }
}

#[test]
fn a_loop_that_waits_for_a_tool_keeps_others_out_and_leaves_a_history_that_goes_on() {
    let engine = Engine::new(&calling_twice(), &EngineOptions::new()).unwrap();
    let (entered, entry) = AbortHandle::new_pair();
    let endless = move |_: Switch| {
        entered.abort();
        pending::<Result<(), String>>()
    };
    let conversation = engine.conversation(ChatOptions::new().async_function("lamp", "", endless));
    let mut run = conversation.run("Light!").boxed();
    assert!(block_on(Abortable::new(&mut run, entry)).is_err());
    assert!(message(block_on(conversation.clone().send("Hello?"))).contains("still running"));
    conversation.push(Message::user("Well?"));
    drop(run);

    let messages = conversation.messages();
    assert_eq!(results(&messages), [CANCELLED; 2]);
    assert_eq!(messages[4..], [Message::user("Well?")]);
    let next = block_on(async { conversation.reply().await?.await });
    assert_eq!(next.unwrap().text, "Done.");
}

#[test]
fn a_replaced_history_gets_nothing_from_an_earlier_reply_or_loop() {
    let engine = Engine::new(&calling_twice(), &EngineOptions::new()).unwrap();
    let new = [Message::system("Start again.")];
    let conversation = engine.conversation(ChatOptions::new());
    let mut response = block_on(conversation.send("Hello")).unwrap();
    block_on(response.next()).unwrap().unwrap();
    conversation.set_messages(new.clone());
    let next = block_on(conversation.send("It shines")).unwrap();
    drop(response);
    assert!(message(block_on(conversation.reply())).contains("still running"));
    block_on(next.finish()).unwrap();
    let texts = Vec::from_iter(conversation.messages().into_iter().map(|it| it.content));
    assert_eq!(texts, ["Start again.", "It shines", "Done."]);

    let (entered, calls) = mpsc::sync_channel(0);
    let meeting = move |_: Switch| entered.send(()).and_then(|()| entered.send(()));
    let conversation = engine.conversation(ChatOptions::new().function("lamp", "", meeting));
    let output = std::thread::scope(|scope| {
        let run = scope.spawn(|| block_on(conversation.run("Light!")));
        calls.recv().unwrap();
        conversation.set_messages(new.clone());
        calls.recv().unwrap();
        run.join().unwrap()
    });
    assert_eq!(output.unwrap().finish_reason, FinishReason::Cancelled);
    assert_eq!(conversation.messages(), new);
}

#[test]
fn the_loop_ends_at_its_limit_or_at_a_tool_with_no_function() {
    let model = model();
    let mut chat = model
        .chat_with(calling().function("lamp", "", lamp).max_steps(1))
        .unwrap();
    assert!(matches!(
        chat.run("Light!"),
        Err(Error::TooManySteps { limit: 1, .. })
    ));
    assert_eq!(chat.messages().last().unwrap().role, Role::Tool);

    let mut chat = model
        .chat_with(calling().tool(Tool::of::<Switch>("lamp", "")))
        .unwrap();
    assert_eq!(chat.run("Light!").unwrap().tool_calls.len(), 1);
}

#[test]
fn a_long_run_of_results_keeps_the_question_and_the_newest() {
    let model = model();
    let mut chat = model
        .chat_with(ChatOptions::new().generate(greedy(1)))
        .unwrap();
    chat.set_system("SYSTEM");
    chat.push(Message::user("QUESTION"));
    for (step, length) in (0..20)
        .map(|step| (step, 100))
        .chain([(20, 50_000), (21, 10)])
    {
        let mut call = Message::assistant("");
        call.tool_calls
            .push(ToolCall::new(step.to_string(), "read", "{}"));
        chat.push(call);
        chat.push(Message::tool_result(
            step.to_string(),
            format!("<{step}>{}", "猫".repeat(length / 3)),
        ));
        let output = chat.reply().output();
        chat.messages_mut().pop();
        let prompt = model.detokenize(&output.prompt_tokens).unwrap();
        for part in ["SYSTEM", "QUESTION", &format!("<{step}>猫")] {
            assert!(prompt.contains(part), "{part} in {prompt}");
        }
        let shown = prompt.matches("<|im_start|>tool").count();
        assert_eq!(shown, prompt.matches("<tool_call>").count());
        assert_eq!(output.usage.omitted_messages, 2 * (step + 1 - shown));
        assert_eq!(prompt.contains("more bytes were left out"), step == 20);
    }
    assert!(chat.count_tokens().unwrap() > 10_000);
}

#[test]
fn a_schema_is_shown_only_on_request() {
    let model = model();
    for is_shown in [false, true] {
        let mut chat = model
            .chat_with(ChatOptions::new().show_schema(is_shown))
            .unwrap();
        chat.ask::<Switch>("Light?").unwrap();
        assert_eq!(
            chat.messages()[0].content.contains("lamp is to shine"),
            is_shown
        );
    }
}
