//! Tool calls.

use llama_hip::{ChatOptions, Error, Event, Message, Tool, ToolChoice};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tests::{Finished, TOOL_TEMPLATE};

use crate::reference::SMOLLM2;
use crate::support::{greedy, message, tiny};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Room {
    Kitchen,
    Hall,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Light {
    /// Where the light is.
    room: Room,
    on: bool,
}

#[test]
fn real_calls_are_streamed_typed_and_answered() {
    // The model was not trained for this format, so the history shows it one call.
    let options = ChatOptions::new()
        .template(TOOL_TEMPLATE)
        .tool(Tool::of::<Light>("light", "Switches a light"))
        .generate(greedy(4));
    let mut chat = SMOLLM2.chat_with(options).unwrap();
    let mut example = Message::assistant("");
    example.tool_calls.push(llama_hip::ToolCall::new(
        "0",
        "light",
        r#"{"room": "hall", "on": true}"#,
    ));
    *chat.messages_mut() = vec![
        Message::user("Turn on the hall light."),
        example,
        Message::tool_result("0", "done"),
    ];

    let mut reply = chat
        .send_with(
            "Turn on the kitchen light.",
            &greedy(100).tool_choice(ToolChoice::Required),
        )
        .unwrap();
    let events: Vec<_> = reply.events().map(Result::unwrap).collect();
    let output = reply.finish().unwrap();
    let call = output
        .tool_calls
        .first()
        .unwrap_or_else(|| panic!("no call in {output:?}"));
    assert_eq!(
        call.parse::<Light>().unwrap(),
        Light {
            room: Room::Kitchen,
            on: true
        }
    );
    assert!(matches!(call.parse::<u8>(), Err(Error::Output { .. })));

    assert!(
        matches!(&events[0], Event::ToolCall { index: 0, id, name, .. } if *id == call.id && name == "light"),
        "{events:?}"
    );
    let pieces: Vec<_> = events
        .iter()
        .filter_map(|event| match event {
            Event::ToolArguments { index: 0, text, .. } => Some(text.as_str()),
            _ => None,
        })
        .collect();
    assert!(pieces.len() > 1);
    assert_eq!(pieces.concat(), call.arguments);

    chat.push(Message::tool_result(&call.id, "the bulb is broken"));
    let next = chat.reply().output();
    let prompt = SMOLLM2.detokenize(&next.prompt_tokens).unwrap();
    assert!(prompt.contains("Where the light is."));
    assert!(prompt.ends_with("\"kitchen\", \"on\": true}}\n</tool_call><|im_end|>\n<|im_start|>tool\nthe bulb is broken<|im_end|>\n<|im_start|>assistant\n"), "{prompt}");
}

#[test]
fn a_required_call_comes_at_once_where_there_is_no_reasoning() {
    let options = ChatOptions::new()
        .template(TOOL_TEMPLATE)
        .tool(Tool::of::<Light>("light", ""))
        .reasoning(false);
    let mut chat = tiny().chat_with(options).unwrap();
    let output = chat
        .send_with("a", &greedy(300).tool_choice(ToolChoice::Required))
        .output();
    assert_eq!(output.text, "");
    let call = output
        .tool_calls
        .first()
        .unwrap_or_else(|| panic!("{:?}", chat.model().detokenize(&output.tokens)));
    assert!(call.parse::<Light>().is_ok());
}

#[test]
fn tools_that_cannot_work_are_refused() {
    let model = tiny();
    let offering = |name: &str, parameters| {
        ChatOptions::new()
            .template(TOOL_TEMPLATE)
            .tool(Tool::new(name, "", parameters))
    };
    let deep = (0..100).fold(json!({}), |inner, _| json!({"items": inner}));

    assert!(
        message(model.chat_with(ChatOptions::new().tool(Tool::new("a", "", json!({})))))
            .contains("cannot call tools")
    );
    assert!(message(model.chat_with(offering("a b", json!({})))).contains("name"));
    let twice = offering("a", json!({})).tool(Tool::new("a", "another", json!({})));
    assert!(message(model.chat_with(twice)).contains(r#"two are called "a""#));
    assert!(message(model.chat_with(offering("a", json!(1)))).contains("parameters"));
    assert!(message(model.chat_with(offering("a", deep))).contains("64 levels"));
    assert!(
        message(
            model
                .chat()
                .unwrap()
                .send_with("a", &greedy(1).tool_choice(ToolChoice::Required))
        )
        .contains("tool_choice")
    );
}
