//! A costly request ends within a budget, stops when it is cancelled, and holds up no other.

use llama_hip::{
    Cancel, ChatOptions, Constraint, Engine, EngineOptions, Error, FinishReason, Message,
};
use tests::{CHATML, Finished, Synthetic};

use crate::support::{greedy, letters, load_with, message, on_cpu, tiny};

/// Each letter doubles the ways in which the matcher may go on.
const AMBIGUOUS: &str = r#"root ::= "a" root "b" | "a" root "c""#;

/// Renders for ever once a message says so.
fn endless_template() -> ChatOptions {
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}";
    let ends = "{% endfor %}".repeat(3);
    ChatOptions::new().template(format!(
        "{{% if messages[-1].content == 'spin' %}}{loops}{ends}{{% endif %}}{CHATML}"
    ))
}

#[test]
fn rendering_has_a_budget_and_can_be_cancelled() {
    let mut chat = tiny().chat_with(endless_template()).unwrap();
    assert!(
        message(chat.send_with("spin", &greedy(1)))
            .contains("rendering the chat: it takes more than")
    );

    let cancel = Cancel::new();
    cancel.cancel();
    let cancelled = chat
        .send_with("spin", &greedy(1).cancel(&cancel.child()))
        .map(drop);
    assert!(matches!(cancelled, Err(Error::Cancelled)), "{cancelled:?}");
    assert_eq!(chat.send_with("a", &greedy(1)).output().tokens.len(), 1);
}

#[test]
fn matching_has_a_budget() {
    let options = greedy(100).constraint(Constraint::gbnf(AMBIGUOUS).unwrap());
    let reply = tiny().complete("a", &options).unwrap();
    assert!(message(reply.finish()).contains("matching the constraint: it takes more than"));
}

#[test]
fn others_are_answered_while_a_grammar_is_slow() {
    let engine = Engine::new(&tiny(), &EngineOptions::new()).unwrap();
    let cancel = Cancel::new();
    let options = greedy(100)
        .cancel(&cancel)
        .constraint(Constraint::gbnf(AMBIGUOUS).unwrap());
    let slow = engine.complete("a", &options).unwrap();
    // In step with the other, this could not end before that had failed.
    let other = engine.complete("b", &greedy(101).ignore_end(true)).unwrap();
    assert_eq!(other.blocking().finish().unwrap().tokens.len(), 101);
    cancel.cancel();
    assert_eq!(
        slow.blocking().finish().unwrap().finish_reason,
        FinishReason::Cancelled
    );
    assert!(engine.is_running());
}

#[test]
fn a_short_request_ends_while_a_long_prompt_is_still_read() {
    let model = load_with(
        &Synthetic::llama().context_length(1 << 16),
        on_cpu().context_size(1 << 16),
    );
    let engine = Engine::new(&model, &EngineOptions::new().parallel(2)).unwrap();
    let cancel = Cancel::new();
    let long = engine
        .complete(letters(60_000), &greedy(1).cancel(&cancel))
        .unwrap();
    let short = engine.chat(
        &[Message::user("a")],
        &ChatOptions::new().generate(greedy(4)),
    );
    assert_eq!(short.unwrap().blocking().finish().unwrap().tokens.len(), 4);
    cancel.cancel();
    assert_eq!(
        long.blocking().finish().unwrap().finish_reason,
        FinishReason::Cancelled
    );
}

#[test]
fn too_many_variables_or_messages_are_refused_before_rendering() {
    let model = tiny();
    let many = (0..257).fold(ChatOptions::new(), |options, name| {
        options.variable(format!("v{name}"), 1)
    });
    assert!(message(model.chat_with(many)).contains("template variables"));

    let engine = Engine::new(&model, &EngineOptions::new()).unwrap();
    let options = endless_template().overflow(llama_hip::Overflow::Error);
    let refused = engine.chat(&vec![Message::user("spin"); 3000], &options);
    assert!(matches!(refused, Err(Error::TooLong { .. })));
}
