//! Tool calls as models really write them, through a template's grammar and parser.

use llama_hip::{
    Chat, ChatOptions, Constraint, Event, FinishReason, GenerateOptions, Message, Output, Tool,
    ToolCall, ToolChoice,
};
use serde_json::{Map, Value, json};
use tests::{CHATML, Finished, Rng, Synthetic, TOOL_TEMPLATE};

use crate::support::{greedy, load, seed, tiny};

/// A tag for each argument, and reasoning that the prompt opens, as Qwen3.5 has.
const TAGGED: &str = "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}\
    {% for m in messages %}<|im_start|>{{ m.role + '\n' }}\
    {% if m.reasoning_content %}{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %}{{ m.content }}\
    {% for call in m.tool_calls or [] %}{{ '<tool_call>\n<function=' + call.function.name + '>\n' }}\
    {% for name, value in call.function.arguments | items %}\
    {{ '<parameter=' + name + '>\n' + value | string + '\n</parameter>\n' }}{% endfor %}\
    {{ '</function>\n</tool_call>' }}{% endfor %}{{ '<|im_end|>\n' }}{% endfor %}\
    {% if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n' }}{% endif %}";

/// A template that has these words before its tools, and no place for calls.
fn listing(words: &str) -> String {
    format!("{{% if tools %}}{words}{{{{ tools | tojson }}}}{{% endif %}}{CHATML}")
}

/// The reply of a model whose script is `text`, if the grammar lets it say that and the events add up.
pub fn reply(chat: &mut Chat, text: &str, options: &GenerateOptions) -> Result<Output, String> {
    let model = chat.model().clone();
    let mut reply = chat.reply_with(options).map_err(|error| error.message())?;
    let events: Result<Vec<_>, _> = reply.events().collect();
    let events = events.map_err(|error| error.message())?;
    let output = reply.finish().unwrap();
    let said = model.detokenize(&output.tokens).unwrap();
    if said != text {
        return Err(format!("the grammar made it {said:?}"));
    }
    let mut streamed = [const { String::new() }; 3];
    for event in events {
        match event {
            Event::Reasoning(text) => streamed[0] += &text,
            Event::Text(text) => streamed[1] += &text,
            Event::ToolArguments { text, .. } => streamed[2] += &text,
            _ => {}
        }
    }
    let calls = output.tool_calls.iter().chain(&output.incomplete_calls);
    let arguments = String::from_iter(calls.map(|call| call.arguments.as_str()));
    if streamed != [&*output.reasoning, &output.text, &arguments] {
        return Err(format!(
            "{streamed:?} was streamed for {:?}",
            Message::from(&output)
        ));
    }
    Ok(output)
}

pub fn calls_of(message: &Message) -> Vec<(&str, Value)> {
    (message.tool_calls.iter())
        .map(|call| (call.name.as_str(), call.parse().unwrap()))
        .collect()
}

fn offering(template: &str) -> ChatOptions {
    let [text, number] = ["string", "integer"].map(|kind| json!({"type": kind}));
    let properties = json!({
        "path": text, "offset": number, "limit": number, "raw": {"type": "boolean"},
        "tags": {"type": "array", "items": text},
    });
    let parameters = json!({"type": "object", "properties": properties, "required": ["path"]});
    (ChatOptions::new().template(template)).tool(Tool::new("read", "", parameters))
}

fn chat(options: &ChatOptions, text: &str) -> Chat {
    let model = load(&Synthetic::saying(text));
    let mut chat = model.chat_with(options.clone()).unwrap();
    chat.push(Message::user("a"));
    chat
}

/// What comes of `text`, which the grammar must let through.
#[track_caller]
fn parsed(options: &ChatOptions, text: &str) -> Message {
    Message::from(&reply(&mut chat(options, text), text, &greedy(500)).unwrap())
}

/// What comes of a model that wants to say `text`.
fn steered(options: &ChatOptions, text: &str, generate: GenerateOptions) -> Output {
    let mut chat = chat(options, text);
    chat.reply_with(&generate).output()
}

fn json_call(arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"read\", \"arguments\": {arguments}}}\n</tool_call>")
}

fn tagged_call(parameters: &str) -> String {
    format!("<tool_call>\n<function=read>\n{parameters}</function>\n</tool_call>")
}

fn tagged(arguments: &Value) -> String {
    let parameter = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or(value.to_string(), str::to_owned);
        format!("<parameter={name}>\n{value}\n</parameter>\n")
    };
    tagged_call(&String::from_iter(
        arguments.as_object().unwrap().iter().map(parameter),
    ))
}

#[test]
fn arguments_come_in_any_order() {
    let mut rng = Rng::new(seed());
    // Few enough that all are followed, then too many optional ones, then the most required ones.
    for (required, optional) in [(1, 2), (3, 4), (2, 12), (10, 1)] {
        let mut names = Vec::from_iter((0..required + optional).map(|index| format!("p{index}")));
        let number = |name: &String| (name.clone(), json!({"type": "integer"}));
        let properties = Map::from_iter(names.iter().map(number));
        let parameters =
            json!({"type": "object", "properties": properties, "required": names[..required]});
        let mut arguments = json!({});
        while !names.is_empty() {
            arguments[names.remove(rng.below(names.len()))] = rng.below(100).into();
        }
        for (template, text) in [
            (TOOL_TEMPLATE, json_call(&arguments.to_string())),
            (TAGGED, format!("</think>{}", tagged(&arguments))),
        ] {
            let tool = Tool::new("read", "", parameters.clone());
            let got = parsed(&ChatOptions::new().template(template).tool(tool), &text);
            assert_eq!(calls_of(&got), [("read", arguments.clone())]);
        }
    }
}

#[test]
fn a_required_argument_cannot_be_left_out_nor_any_repeated() {
    let [path, limit] =
        ["path", "limit"].map(|name| format!("<parameter={name}>\n1\n</parameter>\n"));
    let thought = |parameters: &str| format!("</think>{}", tagged_call(parameters));
    let python = "<|tool_call_start|>[read(limit=1)]<|tool_call_end|>";
    for (template, text) in [
        (TOOL_TEMPLATE, json_call(r#"{"limit": 1}"#)),
        (
            TOOL_TEMPLATE,
            json_call(r#"{"limit": 1, "path": "a", "limit": 2}"#),
        ),
        (TAGGED, thought(&limit)),
        (TAGGED, thought(&format!("{limit}{path}{limit}"))),
        (&listing("List of tools: "), python.to_owned()),
    ] {
        let mut chat = chat(&offering(template), &text);
        let output = chat.reply_with(&greedy(60)).output();
        let said = chat.model().detokenize(&output.tokens).unwrap();
        assert!(said.contains("limit") && !said.starts_with(&text), "{said}");
    }
}

#[test]
fn a_value_ends_at_its_tag_with_or_without_line_breaks() {
    let xml = "<parameter>1</parameter>\n<b/>";
    for (parameters, arguments) in [
        (
            "<parameter=path>\nls</parameter>\n<parameter=limit>\n5\n</parameter>\n",
            json!({"path": "ls", "limit": 5}),
        ),
        (
            "<parameter=limit>5</parameter><parameter=path>ls</parameter>",
            json!({"path": "ls", "limit": 5}),
        ),
        ("<parameter=path>\n</parameter>\n", json!({"path": ""})),
        (
            &format!("<parameter=path>\n{xml}\n</parameter>\n"),
            json!({"path": xml}),
        ),
    ] {
        let text = format!("</think>{}", tagged_call(parameters));
        assert_eq!(
            calls_of(&parsed(&offering(TAGGED), &text)),
            [("read", arguments)]
        );
    }
}

#[test]
fn a_tagged_value_may_be_written_as_python_does() {
    let written = tagged(&json!({"raw": "True", "tags": "['a', \"it's\"]", "path": "True"}));
    let got = parsed(&offering(TAGGED), &format!("</think>{written}"));
    let arguments = json!({"raw": true, "tags": ["a", "it's"], "path": "True"});
    assert_eq!(calls_of(&got), [("read", arguments)]);
}

#[test]
fn a_template_that_only_lists_tools_takes_calls_and_shows_them_in_its_form() {
    let call = r#"{"name": "read", "arguments": {"limit": 5, "path": "a"}}"#;
    let python = r#"<|tool_call_start|>[read(limit=5, path="a")]<|tool_call_end|>"#;
    for (words, text) in [
        ("List of tools: ", python.to_owned()),
        (
            "Write <|tool_call|> and a list of these: ",
            format!("<|tool_call|>[{call}]"),
        ),
        (
            "Call in <tool_call> tags: ",
            format!("<tool_call>\n{call}\n</tool_call>"),
        ),
        ("Functions: ", call.to_owned()),
    ] {
        let options = offering(&listing(words));
        let got = parsed(&options, &text);
        assert_eq!(calls_of(&got), [("read", json!({"limit": 5, "path": "a"}))]);
        let result = Message::tool_result(&got.tool_calls[0].id, "done");
        let history = [Message::user("a"), got, result];
        let prompt = tiny().apply_template(&history, &options, true).unwrap();
        let turns = format!("assistant\n{text}<|im_end|>\n<|im_start|>tool\ndone");
        assert!(prompt.contains(&turns), "{prompt}");
    }
}

#[test]
fn tools_are_listed_for_a_template_that_only_writes_calls() {
    let options = offering(&TOOL_TEMPLATE.replace("if tools", "if false"));
    let messages = [Message::system("Rules."), Message::user("a")];
    let prompt = tiny().apply_template(&messages, &options, true).unwrap();
    let start = "<|im_start|>system\nRules.\n\nYou can call these tools:\n[{\"name\":\"read\"";
    assert!(prompt.starts_with(start), "{prompt}");
}

#[test]
fn a_line_break_in_a_quoted_string_is_kept() {
    let text = "<|tool_call_start|>[read(path='a\n\tb')]<|tool_call_end|>";
    let got = parsed(&offering(&listing("List of tools: ")), text);
    assert_eq!(calls_of(&got), [("read", json!({"path": "a\n\tb"}))]);
}

#[test]
fn what_is_no_call_is_text() {
    for text in [
        "Use {braces} here.",
        r#"{"name": "Ada", "age": 36}"#,
        r#"{"name": "#,
    ] {
        assert_eq!(
            parsed(&offering(&listing("Functions: ")), text),
            Message::assistant(text)
        );
    }
    let answer = "The <tool_call> tag opens a call.";
    let got = parsed(&offering(TAGGED), &format!("</think>{answer}"));
    assert_eq!(got, Message::assistant(answer));
}

#[test]
fn a_reply_that_is_cut_anywhere_loses_nothing() {
    let text = format!("Look.{}", json_call(r#"{"path": "some file"}"#));
    let mut chat = chat(&offering(TOOL_TEMPLATE), &text);
    for tokens in 1.. {
        chat.messages_mut().truncate(1);
        let output = chat.reply_with(&greedy(tokens)).output();
        let said = chat.model().detokenize(&output.tokens).unwrap();
        match &[&output.tool_calls[..], &output.incomplete_calls].concat()[..] {
            [] => assert_eq!(output.text, said),
            [ToolCall { arguments, .. }] => {
                let written = said.split_once("\"arguments\": ").map_or("", |it| it.1);
                assert_eq!(output.text, "Look.");
                assert!(
                    written.starts_with(arguments) || "{".starts_with(written),
                    "{said}"
                );
                assert!(
                    arguments.starts_with(written) || output.tool_calls.len() == 1,
                    "{said}"
                );
            }
            calls => panic!("{calls:?}"),
        }
        if output.finish_reason == FinishReason::Stop {
            return assert_eq!(output.tool_calls.len(), 1);
        }
    }
}

#[test]
fn a_call_in_reasoning_counts_only_if_the_reply_ends_with_it() {
    let arguments = json!({"path": "a"});
    let (options, call) = (offering(TAGGED), tagged(&arguments));
    for reasoning in [
        "No <tool_call> is needed.",
        &format!("I could write\n{call}\nbut no."),
    ] {
        let text = format!("{reasoning}\n</think>\n\n42");
        let got = parsed(&options, &text);
        assert_eq!(
            (got.reasoning.as_str(), got.content.as_str()),
            (reasoning, "42")
        );
        assert_eq!(got.tool_calls, []);

        let constraint = Constraint::gbnf("root ::= [0-9]+").unwrap();
        let output = steered(&options, &text, greedy(200).constraint(constraint));
        assert_eq!(
            (output.reasoning.as_str(), output.tool_calls.len()),
            (reasoning, 0)
        );
    }
    let got = parsed(&options, &format!("A <tool_call> then.\n{call}"));
    assert_eq!(got.reasoning, "A <tool_call> then.");
    assert_eq!(calls_of(&got), [("read", arguments)]);
}

#[test]
fn a_required_call_comes_right_after_the_reasoning() {
    let required = greedy(500).tool_choice(ToolChoice::Required);
    for template in [TAGGED, TOOL_TEMPLATE] {
        let options = offering(template).variable("think_first", true);
        let text = "No <tool_call> needed.\n</think>\nIt is sunny, I suppose.";
        let output = steered(&options, text, required.clone().max_tokens(40));
        assert_eq!(output.reasoning.trim(), "No <tool_call> needed.");
        let said = chat(&options, text)
            .model()
            .detokenize(&output.tokens)
            .unwrap();
        let after = said.split_once("</think>").unwrap().1;
        assert!(after.trim_start().starts_with("<tool_call>"), "{said:?}");
    }
}
