//! Histories that come near the end of the context, or pass it.

use llama_hip::{ChatOptions, GenerateOptions, Message, Model, Output, ToolCall};
use tests::{Finished, Synthetic, TOOL_TEMPLATE};

use crate::support::{load_with, on_cpu};

const CONTEXT: usize = 1024;

fn model() -> Model {
    let model = Synthetic::saying("Yes").chat_template(TOOL_TEMPLATE);
    load_with(&model, on_cpu().context_size(CONTEXT))
}

/// That many turns of about 40 tokens, and a question.
fn history(turns: usize) -> Vec<Message> {
    let turn = |turn| {
        let question = Message::user(format!("Question {turn:03}."));
        [question, Message::assistant("An answer, briefly.")]
    };
    let turns = (0..turns).flat_map(turn);
    turns.chain([Message::user("Well?")]).collect()
}

fn count(model: &Model, messages: &[Message]) -> usize {
    model.count_tokens(messages, &ChatOptions::new()).unwrap()
}

fn reply(model: &Model, messages: &[Message], options: &GenerateOptions) -> Output {
    let mut chat = model.chat().unwrap();
    *chat.messages_mut() = messages.into();
    chat.reply_with(options).output()
}

#[test]
fn a_history_that_fits_is_shown_whole() {
    let model = model();
    let longest_within = |tokens| {
        let histories = (0..).map(history);
        let fitting = histories.take_while(|messages| count(&model, messages) <= tokens);
        fitting.last().unwrap()
    };
    for (tokens, options) in [
        (CONTEXT, GenerateOptions::new()),
        (CONTEXT - 50, GenerateOptions::new().max_tokens(50)),
        (CONTEXT / 8 * 7, GenerateOptions::new().max_tokens(100_000)),
    ] {
        let messages = longest_within(tokens);
        let usage = reply(&model, &messages, &options).usage;
        assert_eq!(
            (usage.prompt_tokens, usage.omitted_messages),
            (count(&model, &messages), 0)
        );
    }
}

#[test]
fn a_cut_takes_the_fewest_turns_and_keeps_every_system_message() {
    let model = model();
    let mut messages = history(40);
    messages.insert(4, Message::system("LATER RULES"));
    messages.insert(0, Message::system("FIRST RULES"));
    let turn = count(&model, &history(1)) - count(&model, &history(0));
    for (room, options) in [
        (CONTEXT / 4, GenerateOptions::new()),
        (10, GenerateOptions::new().max_tokens(10)),
    ] {
        let output = reply(&model, &messages, &options);
        let free = CONTEXT - output.usage.prompt_tokens;
        assert!((room..room + turn).contains(&free), "{free}");
        let prompt = model.detokenize(&output.prompt_tokens).unwrap();
        assert!(prompt.contains("FIRST RULES") && prompt.contains("LATER RULES"));
        let shown = prompt.matches("<|im_end|>").count();
        assert_eq!(output.usage.omitted_messages, messages.len() - shown);
    }
}

#[test]
fn a_cut_stays_in_place_for_some_turns_so_that_the_cache_serves() {
    let mut chat = model().chat().unwrap();
    *chat.messages_mut() = history(40);
    let usages = (0..30).map(|_| chat.send("And?").output().usage);
    let recomputed = usages.filter(|usage| usage.cached_tokens < usage.prompt_tokens / 2);
    assert!((2..=7).contains(&recomputed.count()));
}

#[test]
fn a_result_is_shortened_only_if_it_must_be_and_that_is_counted() {
    let model = model();
    let shown = |length: usize| {
        let mut call = Message::assistant("");
        call.tool_calls.push(ToolCall::new("1", "read", "{}"));
        let result = Message::tool_result("1", "Z".repeat(length));
        let messages = [history(3), vec![call, result]].concat();
        let output = reply(&model, &messages, &GenerateOptions::new());
        let prompt = model.detokenize(&output.prompt_tokens).unwrap();
        (prompt.matches('Z').count(), output.usage.omitted_bytes)
    };
    assert_eq!(shown(900), (900, 0));
    let (kept, omitted) = shown(5000);
    assert!(kept > 500 && kept + omitted == 5000, "{kept} {omitted}");
}
