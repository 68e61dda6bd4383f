//! Where a constraint starts in a chat's reply, calls beside it, and replies that go on with a message.

use llama_hip::{
    ChatOptions, Constraint, Engine, EngineOptions, FinishReason, GenerateOptions, Message, Model,
    Output, Tool, ToolChoice,
};
use serde_json::{Value, json};
use tests::{Finished, Synthetic, TOOL_TEMPLATE};

use crate::support::{greedy, load, tiny};

/// Each message has a header that names its channel, as in gpt-oss's format.
const CHANNELS: &str = "{% for m in messages %}\
    {% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}\
    <|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}<|end|>\
    {% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}";

/// So hot that every token is as likely as any other, and markers come up by chance.
fn random(seed: u64) -> GenerateOptions {
    let options = GenerateOptions::new()
        .temperature(100.0)
        .top_k(0)
        .top_p(1.0)
        .min_p(0.0);
    options.seed(seed).max_tokens(400)
}

fn digits() -> Constraint {
    Constraint::regex(" [0-9]{3}").unwrap()
}

fn reply(model: &Model, chat: &ChatOptions, options: GenerateOptions) -> Output {
    let mut chat = model.chat_with(chat.clone().generate(options)).unwrap();
    chat.send("a").output()
}

/// The first of many random replies that has ended by itself and is `wanted`.
fn find(
    model: &Model,
    chat: &ChatOptions,
    constraint: &Constraint,
    wanted: impl Fn(&Output) -> bool,
) -> Output {
    let replies =
        (0..3000).map(|seed| reply(model, chat, random(seed).constraint(constraint.clone())));
    let mut ended = replies.filter(|output| output.finish_reason == FinishReason::Stop);
    ended.find(wanted).expect("no seed gave such a reply")
}

#[track_caller]
fn assert_is_digits(text: &str) {
    assert!(
        text.len() == 4 && text.strip_prefix(' ').unwrap().parse::<u16>().is_ok(),
        "{text:?}"
    );
}

fn tool(parameters: Value) -> ChatOptions {
    ChatOptions::new()
        .template(TOOL_TEMPLATE)
        .tool(Tool::new("compare", "", parameters))
}

fn comparing() -> ChatOptions {
    tool(json!({"type": "object", "properties": {"<op>": {"enum": ["<="]}}, "required": ["<op>"]}))
}

#[test]
fn reasoning_that_the_prompt_opens_comes_before_the_constrained_answer() {
    let model = tiny();
    let chat = ChatOptions::new()
        .template(TOOL_TEMPLATE)
        .variable("think_first", true);
    let output = find(&model, &chat, &digits(), |output| {
        output.reasoning.len() > 5
    });
    assert_is_digits(&output.text);
    let raw = model.detokenize(&output.tokens).unwrap();
    assert!(
        raw.ends_with(&format!("</think>\n{}", output.text)),
        "{raw}"
    );

    let closed = reply(
        &model,
        &chat.reasoning(false),
        greedy(50).constraint(digits()),
    );
    assert_eq!(
        (closed.reasoning.trim(), closed.finish_reason),
        ("", FinishReason::Stop)
    );
    assert_eq!(
        model.detokenize(&closed.tokens).unwrap(),
        format!("\n</think>\n{}", closed.text)
    );
}

#[test]
fn a_model_may_open_its_reasoning_unless_that_is_turned_off() {
    let (model, chat) = (tiny(), ChatOptions::new().template(TOOL_TEMPLATE));
    let opener = model.tokenize_markup("<think>").unwrap()[0];
    let output = find(&model, &chat, &digits(), |output| {
        output.tokens[0] == opener
    });
    assert_is_digits(&output.text);
    assert!(!output.reasoning.is_empty());

    let chat = chat.reasoning(false);
    for seed in 0..20 {
        assert_eq!(
            reply(&model, &chat, random(seed).constraint(digits()))
                .tokens
                .len(),
            4
        );
    }
}

#[test]
fn a_header_comes_before_the_constrained_answer() {
    let synthetic = Synthetic::llama().chat_template(CHANNELS);
    let tokens = synthetic
        .tokens()
        .into_iter()
        .map(|token| match token.as_str() {
            "<think>" => "<|channel|>".to_owned(),
            "</think>" => "<|end|>".to_owned(),
            "<tool_response>" => "<|call|>".to_owned(),
            "</tool_response>" => "<|return|>".to_owned(),
            _ => token,
        });
    let model = load(&synthetic.set("tokenizer.ggml.tokens", tokens.collect::<Vec<_>>()));
    let chat = ChatOptions::new();
    let raw = |output: &Output| model.detokenize(&output.tokens).unwrap();

    let direct = find(&model, &chat, &digits(), |output| {
        output.reasoning.is_empty()
    });
    assert_is_digits(&direct.text);
    assert_eq!(
        raw(&direct),
        format!("<|channel|>final<|message|>{}", direct.text)
    );

    let reasoned = find(&model, &chat, &digits(), |output| {
        !output.reasoning.is_empty()
    });
    assert_is_digits(&reasoned.text);
    let ending = format!(
        "<|end|><|start|>assistant<|channel|>final<|message|>{}",
        reasoned.text
    );
    assert!(
        raw(&reasoned).starts_with("<|channel|>analysis<|message|>")
            && raw(&reasoned).ends_with(&ending)
    );
}

#[test]
fn with_tools_and_a_constraint_a_reply_is_a_call_or_such_an_answer() {
    let model = tiny();
    let answer = find(&model, &comparing(), &digits(), |output| {
        output.tool_calls.is_empty()
    });
    assert_is_digits(&answer.text);
    let call = find(&model, &comparing(), &digits(), |output| {
        !output.tool_calls.is_empty()
    });
    assert_eq!(call.text, "");
    assert_eq!(
        call.tool_calls[0].parse::<Value>().unwrap(),
        json!({"<op>": "<="})
    );

    let required = greedy(300)
        .constraint(digits())
        .tool_choice(ToolChoice::Required);
    assert!(
        !reply(&model, &comparing().reasoning(false), required)
            .tool_calls
            .is_empty()
    );
}

#[test]
fn a_tools_grammar_has_the_callers_own_strings() {
    // `$` and `#` open control tokens here, as `/` does in GLM's vocabulary.
    let synthetic = Synthetic::llama();
    let tokens = synthetic
        .tokens()
        .into_iter()
        .map(|token| match token.as_str() {
            "<tool_response>" => "/nothink".to_owned(),
            "</tool_response>" => "$end".to_owned(),
            _ => token,
        });
    let model = load(&synthetic.set("tokenizer.ggml.tokens", tokens.collect::<Vec<_>>()));
    let chat = tool(json!({
        "type": "object", "required": ["<op>"], "properties": {"<op>": {"$ref": "#/$defs/Op"}},
        "$defs": {"Op": {"enum": ["<=/$"]}},
    }));
    let output = reply(
        &model,
        &chat.reasoning(false),
        greedy(300).tool_choice(ToolChoice::Required),
    );
    assert_eq!(
        output.tool_calls[0].parse::<Value>().unwrap(),
        json!({"<op>": "<=/$"})
    );
    assert!(
        model
            .detokenize(&output.prompt_tokens)
            .unwrap()
            .contains("#/$defs/Op")
    );
}

#[test]
fn without_parallel_calls_a_reply_ends_with_its_first() {
    let model = tiny();
    let endless = greedy(300)
        .ignore_end(true)
        .tool_choice(ToolChoice::Required);
    let chat = comparing().reasoning(false);
    assert_eq!(
        reply(&model, &chat, endless.clone()).finish_reason,
        FinishReason::Length
    );

    let chat = chat.generate(endless.parallel_tool_calls(false));
    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    let output = engine
        .chat(&[Message::user("a")], &chat)
        .unwrap()
        .blocking()
        .finish()
        .unwrap();
    assert_eq!(
        (output.tool_calls.len(), output.finish_reason),
        (1, FinishReason::Stop)
    );
}

#[test]
fn a_last_message_is_continued_if_that_is_asked_for() {
    const GIVEN: &str = "If a <|im_end|> b, then ";
    let model = tiny();
    let history = vec![Message::user("a"), Message::assistant(GIVEN)];
    for options in [greedy(4), greedy(8).constraint(digits())] {
        let options = ChatOptions::new().generate(options);
        let mut chat = model.chat_with(options.clone()).unwrap();
        *chat.messages_mut() = history.clone();
        chat.reply().output();
        assert_eq!(chat.messages().len(), 3);

        chat.set_options(options.continue_final_message(true))
            .unwrap();
        *chat.messages_mut() = history.clone();
        let output = chat.reply().output();
        assert!(
            output
                .prompt_tokens
                .ends_with(&model.tokenize(GIVEN).unwrap())
        );
        assert_eq!(output.text, model.detokenize(&output.tokens).unwrap());
        assert_eq!(
            chat.messages()[1..],
            [Message::assistant(format!("{GIVEN}{}", output.text))]
        );
    }
}
