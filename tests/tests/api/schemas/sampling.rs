//! Generation under a schema, by a model that writes at random.

use llama_hip::{
    ChatOptions, Constraint, Error, FinishReason, GenerateOptions, Model, Token, Tool, ToolChoice,
};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::support::on_cpu;

const SAMPLES: u64 = 4;

/// All of its logits are zero, so a seed gives the same text on every processor.
pub fn model() -> Model {
    let mut gguf = Synthetic::llama()
        .layers(1)
        .width(64)
        .context_length(1 << 17)
        .gguf();
    gguf.tensor("output.weight").clear();
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    gguf.write(&file).unwrap();
    on_cpu().mmap(false).load(&file).unwrap()
}

/// Favours what ends a value, or each string would run for hundreds of tokens.
fn options(seed: u64) -> GenerateOptions {
    let options = GenerateOptions::new()
        .temperature(1.0)
        .top_k(0)
        .top_p(1.0)
        .min_p(0.0);
    let favour = |options: GenerateOptions, byte| options.logit_bias(Token::from(byte), 3.5);
    "\"]}"
        .bytes()
        .fold(options.seed(seed).max_tokens(2000), favour)
}

fn answer(model: &Model, constraint: &Constraint, seed: u64) -> Result<String, Error> {
    let options = options(seed).constraint(constraint.clone());
    let output = model.complete("a", &options)?.finish()?;
    assert_eq!(output.finish_reason, FinishReason::Stop, "{}", output.text);
    Ok(output.text)
}

/// The arguments of a call that the model has to make.
pub fn call(model: &Model, tool: &Tool, seed: u64) -> Result<String, Error> {
    // Leaves the schema out of the prompt, which would take most of the time.
    let template = TOOL_TEMPLATE.replace("tool | tojson", "tool.function.name");
    let chat = ChatOptions::new().template(template).tool(tool.clone());
    let options = options(seed)
        .tool_choice(ToolChoice::Required)
        .parallel_tool_calls(false);
    let mut chat = model.chat_with(chat.reasoning(false))?;
    let mut output = chat.send_with("a", &options)?.finish()?;
    assert_eq!(output.tool_calls.len(), 1, "{:?}", output.incomplete_calls);
    Ok(output.tool_calls.remove(0).arguments)
}

/// Answers and arguments. Only where `name` ends in `Checked` may the check turn some down.
pub fn samples(model: &Model, name: &str, constraint: &Constraint, tool: &Tool) -> Vec<String> {
    let outcomes =
        (0..SAMPLES).flat_map(|seed| [answer(model, constraint, seed), call(model, tool, seed)]);
    let samples = Vec::from_iter(outcomes.filter_map(|outcome| match outcome {
        Err(Error::Output { .. }) if name.ends_with("Checked") => None,
        outcome => Some(outcome.unwrap_or_else(|error| panic!("{name}: {error:?}"))),
    }));
    assert!(!samples.is_empty(), "no sample of {name} passed its check");
    samples
}
