//! Conversations: history, caching, templates, reasoning and overflow.

use llama_hip::{
    ChatOptions, Error, Event, GenerateOptions, Message, Model, Output, Overflow, Role,
};
use tests::{Finished, Synthetic, TOOL_TEMPLATE};

use crate::reference::SMOLLM2;
use crate::support::{greedy, greedy_chat, load, load_with, message, on_cpu, tiny};

fn prompt_of(model: &Model, options: ChatOptions, messages: &[Message]) -> Result<String, Error> {
    let mut chat = model.chat_with(options.generate(greedy(0)))?;
    chat.messages_mut().extend_from_slice(messages);
    model.detokenize(&chat.reply()?.finish()?.prompt_tokens)
}

/// The last two of twenty turns, and the same last turn in a fresh context.
fn twenty_turns(model: &Model, max_tokens: usize) -> [Output; 3] {
    let mut chat = greedy_chat(model, max_tokens);
    let mut turns: Vec<_> = (1..=20)
        .map(|turn| chat.send(format!("What is {turn} + 1?")).output())
        .collect();
    let mut fresh = greedy_chat(model, max_tokens);
    fresh
        .messages_mut()
        .extend_from_slice(&chat.messages()[..39]);
    let (last, before) = (turns.pop().unwrap(), turns.pop().unwrap());
    [before, last, fresh.reply().output()]
}

#[test]
fn real_twentieth_turn_evaluates_only_its_new_tokens() {
    let [before, last, fresh] = twenty_turns(&SMOLLM2, 8);
    let known = before.prompt_tokens.len() + before.tokens.len();
    println!(
        "{} of {} tokens were cached",
        last.usage.cached_tokens, last.usage.prompt_tokens
    );
    // A reply that the limit cut short has not had its last token evaluated.
    assert!((known - 1..=known).contains(&last.usage.cached_tokens));
    assert_eq!(
        (fresh.usage.cached_tokens, &fresh.prompt_tokens, &fresh.text),
        (0, &last.prompt_tokens, &last.text)
    );
}

#[test]
fn sliding_window_and_recurrent_chats_answer_as_a_fresh_context_does() {
    for synthetic in [Synthetic::sliding_window(), Synthetic::recurrent()] {
        let [_, last, fresh] = twenty_turns(&load(&synthetic), 1);
        assert_eq!(last.tokens, fresh.tokens);
        assert!(last.usage.cached_tokens > last.usage.prompt_tokens / 2);
    }
}

#[test]
fn edited_history_is_evaluated_from_the_edit() {
    let model = tiny();
    let mut chat = greedy_chat(&model, 2);
    chat.set_system("Old.");
    chat.set_system("Be brief.");
    chat.send("first").output();
    chat.messages_mut().truncate(2);
    chat.messages_mut()[1].content = "other".into();

    let output = chat.reply().output();
    let cached = model
        .detokenize(&output.prompt_tokens[..output.usage.cached_tokens])
        .unwrap();
    assert_eq!(
        cached,
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n"
    );
    assert_eq!(chat.messages()[2], Message::assistant(output.text));
}

#[test]
fn a_dropped_reply_keeps_what_was_read_and_a_refused_one_keeps_nothing() {
    let mut chat = greedy_chat(&tiny(), 500);
    let first = chat.send("a").unwrap().next().unwrap().unwrap();
    assert_eq!(
        chat.messages(),
        [Message::user("a"), Message::assistant(first)]
    );
    assert!(matches!(
        chat.send("x y".repeat(3000)),
        Err(Error::TooLong { .. })
    ));
    assert_eq!(chat.messages().len(), 2);
}

#[test]
fn a_full_context_drops_the_oldest_turns_or_fails_as_chosen() {
    let model = load_with(&Synthetic::llama(), on_cpu().context_size(256));
    let mut chat = greedy_chat(&model, 2);
    chat.set_system("Rules.");
    let outputs: Vec<_> = (0..30)
        .map(|turn| chat.send(format!("turn {turn}.")).output())
        .collect();
    let prompt = model.detokenize(&outputs[29].prompt_tokens).unwrap();
    assert!(prompt.starts_with("<|im_start|>system\nRules.<|im_end|>\n<|im_start|>user\n"));
    assert!(prompt.contains("turn 29.") && !prompt.contains("turn 0."));
    assert_eq!(chat.messages().len(), 61);
    assert!(outputs.iter().all(|output| output.tokens.len() == 2));

    let strict = prompt_of(
        &model,
        ChatOptions::new().overflow(Overflow::Error),
        &chat.messages()[..60],
    );
    assert!(matches!(strict, Err(Error::TooLong { limit: 256, .. })));
}

#[test]
fn templates_have_pythons_methods_and_the_usual_helpers() {
    let template = r#"{{ strftime_now("%Y") | length }} {{ tone | tojson }}
{%- for m in messages %}
{%- if m.content.startswith("!") %}{{ raise_exception("no shouting") }}{% endif %}
{%- generation %} {{ m.content.strip().split(",")[-1].upper() }}{% endgeneration %}
{%- endfor %}"#;
    let model = tiny();
    let options = ChatOptions::new()
        .template(template)
        .variable("tone", vec!["dry"]);
    assert_eq!(
        prompt_of(&model, options.clone(), &[Message::user(" a,b ")]).unwrap(),
        r#"4 ["dry"] B"#
    );
    assert!(message(prompt_of(&model, options, &[Message::user("!a")])).contains("no shouting"));
}

#[test]
fn a_template_saved_on_windows_renders_the_same() {
    let (model, template) = (
        tiny(),
        "{% for m in messages %}\n用户: {{ m.content }}\n{% endfor %}\n助手:",
    );
    let render = |template: &str| {
        prompt_of(
            &model,
            ChatOptions::new().template(template),
            &[Message::user("你好")],
        )
        .unwrap()
    };
    assert_eq!(render(template), "用户: 你好\n助手:");
    assert_eq!(
        render(&format!("\u{feff}{}\r\n", template.replace('\n', "\r\n"))),
        render(template)
    );
}

#[test]
fn a_missing_or_invalid_template_is_an_error_not_a_guess() {
    let model = load(&Synthetic::llama().remove("tokenizer.chat_template"));
    assert!(message(model.chat()).contains("there is none"));
    assert!(matches!(
        model.chat_with(ChatOptions::new().template("{% for %}")),
        Err(Error::Template { .. })
    ));
    assert!(
        message(model.chat_with(ChatOptions::new().template("x".repeat(2 << 20))))
            .contains("limit")
    );
    assert!(model.complete("a", &greedy(1)).is_ok());
}

#[test]
fn a_prompt_has_exactly_one_opening_token() {
    let model = load(&Synthetic::sentencepiece_llama());
    let opening = model.tokenize_markup("<s>").unwrap()[0];
    for start in ["", "{{ bos_token }}", "<s>"] {
        let template = format!("{start}{{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}");
        let mut chat = model
            .chat_with(ChatOptions::new().template(template).generate(greedy(0)))
            .unwrap();
        let tokens = chat.send("<s>hi").output().prompt_tokens;
        assert_eq!(
            (
                tokens[0],
                tokens.iter().filter(|&&token| token == opening).count()
            ),
            (opening, 1)
        );
    }
}

#[test]
fn reasoning_is_split_from_the_answer() {
    // So hot that every token is as likely as any other, and `</think>` comes up by chance.
    let random = GenerateOptions::new()
        .temperature(100.0)
        .top_k(0)
        .top_p(1.0)
        .min_p(0.0)
        .ignore_end(true)
        .max_tokens(300);
    let model = tiny();
    let closer = model.tokenize_markup("</think>").unwrap()[0];
    let mut chat = model
        .chat_with(
            ChatOptions::new()
                .template(TOOL_TEMPLATE)
                .variable("think_first", true),
        )
        .unwrap();
    let closed = (0..20).find_map(|seed| {
        chat.messages_mut().clear();
        let mut reply = chat.send_with("a", &random.clone().seed(seed)).unwrap();
        let events: Vec<_> = reply.events().map(Result::unwrap).collect();
        let output = reply.finish().unwrap();
        output.tokens[20..280]
            .contains(&closer)
            .then_some((events, output))
    });
    let (events, output) = closed.expect("no seed closed the reasoning");

    let (mut reasoning, mut text) = (String::new(), String::new());
    for event in events {
        match event {
            Event::Reasoning(piece) if text.is_empty() => reasoning += &piece,
            Event::Text(piece) => text += &piece,
            other => panic!("unexpected {other:?}"),
        }
    }
    assert!(!reasoning.is_empty() && !text.is_empty() && !reasoning.contains("</think>"));
    assert_eq!((&reasoning, &text), (&output.reasoning, &output.text));
    let stored = chat.messages().last().unwrap();
    assert_eq!(
        (stored.role, &stored.reasoning, &stored.content),
        (Role::Assistant, &reasoning, &text)
    );
}
