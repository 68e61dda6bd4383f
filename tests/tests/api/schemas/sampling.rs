//! Generation under a schema, by models with random weights.

use llama_hip::{
    ChatOptions, Constraint, Error, FinishReason, GenerateOptions, Model, Tool, ToolChoice,
};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::support::load;

pub fn model() -> Model {
    load(&Synthetic::llama().layers(1).context_length(1 << 17))
}

/// Favours the tokens that came before, such as a quote, or each string would run for hundreds.
fn options(seed: u64) -> GenerateOptions {
    let options = GenerateOptions::new()
        .temperature(1.5)
        .top_k(0)
        .min_p(0.0)
        .seed(seed)
        .max_tokens(500);
    options.presence_penalty(-2.0).penalty_window(500)
}

/// `None` if the token limit cut it short.
pub fn answer(model: &Model, constraint: &Constraint, seed: u64) -> Result<Option<String>, Error> {
    let output = model
        .complete("a", &options(seed).constraint(constraint.clone()))?
        .finish()?;
    Ok((output.finish_reason == FinishReason::Stop).then_some(output.text))
}

/// The arguments of the first call, or `None` if the token limit cut it short.
pub fn call(model: &Model, tool: &Tool, seed: u64) -> Result<Option<String>, Error> {
    // Leaves the schema out of the prompt, which would take most of the time.
    let template = TOOL_TEMPLATE.replace("tool | tojson", "tool.function.name");
    let mut chat = model.chat_with(
        ChatOptions::new()
            .template(template)
            .tool(tool.clone())
            .reasoning(false),
    )?;
    let options = options(seed).tool_choice(ToolChoice::Required);
    let output = chat.send_with("a", &options)?.finish()?;
    Ok(output
        .tool_calls
        .into_iter()
        .next()
        .map(|call| call.arguments))
}

/// Finished answers and arguments. Only where `name` ends in `Checked` may the check turn some down.
pub fn samples(model: &Model, name: &str, constraint: &Constraint, tool: &Tool) -> Vec<String> {
    let is_checked = name.ends_with("Checked");
    let kept = |outcome: Result<Option<String>, Error>| match outcome {
        Err(Error::Output { .. }) if is_checked => None,
        // llama.cpp's matcher lets some broken UTF-8 through, which then has another length.
        Err(Error::Output { text, .. }) if text.contains(char::REPLACEMENT_CHARACTER) => None,
        outcome => outcome.unwrap_or_else(|error| panic!("{name}: {error:?}")),
    };
    // Random weights finish an address in only a few tries of ten, and which ones depends on the processor.
    let tries = if is_checked { 8 } else { 64 };
    let two =
        |sample: &dyn Fn(u64) -> _| Vec::from_iter((0..tries).map(sample).filter_map(kept).take(2));
    let answers = two(&|seed| answer(model, constraint, seed));
    let calls = two(&|seed| call(model, tool, seed));
    println!("{name}: {} answers, {} calls", answers.len(), calls.len());
    assert!(
        !answers.is_empty() && (is_checked || !calls.is_empty()),
        "{name} never finished"
    );
    [answers, calls].concat()
}
