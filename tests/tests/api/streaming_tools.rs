//! The tool loop as a stream, in a chat and in a conversation.

use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_executor::block_on;
use futures_util::{FutureExt, StreamExt};
use llama_hip::testing::{ScriptedModel, tool_call};
use llama_hip::{
    ChatOptions, Conversation, Engine, EngineOptions, Event, FinishReason, Message, Model, Reply,
    Role, Tool,
};
use serde_json::{Value, json};

const ANSWER: &str = r#"{"umbrella": true}"#;

fn model() -> Model {
    let call = tool_call("weather", json!({"city": "Oslo"}));
    ScriptedModel::saying(format!("<think>\nI must look.\n</think>\n{call}"))
        .after("Drizzle", ANSWER)
        .after("refused", "Then I cannot say.")
        .load()
        .unwrap()
}

fn weather(calls: &Arc<AtomicUsize>) -> ChatOptions {
    let schema = json!({"properties": {"city": {"type": "string"}}, "required": ["city"]});
    let calls = Arc::clone(calls);
    ChatOptions::new().tool_handler(Tool::new("weather", "", schema), move |arguments: Value| {
        calls.fetch_add(1, Ordering::Relaxed);
        arguments["city"]
            .as_str()
            .map(|city| format!("Drizzle in {city}"))
            .ok_or("no city")
    })
}

fn conversation(options: ChatOptions) -> Conversation {
    Engine::new(&model(), &EngineOptions::new())
        .unwrap()
        .conversation(options)
}

/// Runs `check` on the same loop in a chat and in a conversation, and gives their histories.
fn in_both(options: ChatOptions, message: &str, check: impl Fn(Reply<'_>)) -> [Vec<Message>; 2] {
    let (mut chat, conversation) = (
        model().chat_with(options.clone()).unwrap(),
        conversation(options),
    );
    check(chat.run_streaming(message).unwrap());
    check(conversation.run_streaming(message).unwrap().blocking());
    [chat.messages().to_vec(), conversation.messages()]
}

#[test]
fn each_step_is_shown_in_order() {
    let histories = in_both(
        weather(&Arc::default()),
        &"word ".repeat(500),
        |mut reply| {
            let events = Vec::from_iter(reply.events().map(|event| json!(event.unwrap())));
            let mut kinds =
                Vec::from_iter(events.iter().flat_map(|it| it.as_object().unwrap().keys()));
            kinds.dedup();
            let steps = [
                "prefill",
                "reasoning",
                "tool_call",
                "tool_arguments",
                "tool_result",
                "prefill",
                "text",
            ];
            assert_eq!(kinds, steps);
            let done = Vec::from_iter(events.iter().map_while(|it| it["prefill"]["done"].as_u64()));
            assert!(done.len() > 1 && done.is_sorted(), "{done:?}");
            assert_eq!(done.last().copied(), events[0]["prefill"]["total"].as_u64());
            let result = events.iter().find_map(|it| it.get("tool_result")).unwrap();
            assert!(result["call"]["name"] == "weather" && result["text"] == "Drizzle in Oslo");
            assert_eq!(reply.finish().unwrap().text, ANSWER);
        },
    );
    for history in histories {
        let roles = Vec::from_iter(history.iter().map(|it| it.role));
        assert_eq!(
            roles,
            [Role::User, Role::Assistant, Role::Tool, Role::Assistant]
        );
    }
}

#[test]
fn a_loop_that_is_stopped_or_dropped_at_a_call_runs_none() {
    let calls = Arc::default();
    for is_dropped in [false, true] {
        let histories = in_both(weather(&calls), "Well?", |mut reply| {
            (reply
                .events()
                .find(|it| matches!(it, Ok(Event::ToolCall { .. }))))
            .unwrap()
            .unwrap();
            if !is_dropped {
                reply.cancel_handle().cancel();
                assert_eq!(
                    reply.finish().unwrap().finish_reason,
                    FinishReason::Cancelled
                );
            }
        });
        for history in histories {
            assert_eq!(history.len(), 2 + history[1].tool_calls.len());
        }
    }
    assert_eq!(calls.load(Ordering::Relaxed), 0);
}

#[test]
fn it_can_end_in_a_typed_answer() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Advice {
        umbrella: bool,
    }

    let calls = Arc::default();
    let advice: Advice = model()
        .chat_with(weather(&calls))
        .unwrap()
        .ask("Well?")
        .unwrap();
    let response = conversation(weather(&calls))
        .ask_streaming::<Advice>("Well?")
        .unwrap();
    let Some(Ok(Event::Done(output))) = block_on(response.collect::<Vec<_>>()).pop() else {
        panic!("it did not end with its output");
    };
    assert!(advice.umbrella && output.parse::<Advice>().unwrap().umbrella);
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

#[test]
fn an_awaited_review_can_allow_refuse_or_be_cancelled() {
    let calls = Arc::default();
    for (verdict, answer) in [(Ok(()), ANSWER), (Err("no".into()), "Then I cannot say.")] {
        let options = weather(&calls).review_calls_async(move |_| ready(verdict.clone()));
        assert!(
            model()
                .chat_with(options.clone())
                .unwrap()
                .run("Well?")
                .is_err()
        );
        assert_eq!(
            block_on(conversation(options).run("Well?")).unwrap().text,
            answer
        );
    }

    let (asked, is_asked) = std::sync::mpsc::channel();
    let unanswered = move |_| ready(asked.send(())).then(|_| pending());
    let conversation = conversation(weather(&calls).review_calls_async(unanswered));
    let response = conversation.run_streaming("Well?").unwrap();
    let stop = response.cancel_handle();
    std::thread::spawn(move || is_asked.recv().map(|()| stop.cancel()));
    assert_eq!(
        block_on(response.finish()).unwrap().finish_reason,
        FinishReason::Cancelled
    );
    assert!(conversation.messages()[2].content.contains("cancelled"));
    assert_eq!(calls.load(Ordering::Relaxed), 1);
    // The flag was that loop's alone.
    let next = block_on(async { conversation.send("Drizzle?").await?.await });
    assert_eq!(next.unwrap().text, ANSWER);
}
