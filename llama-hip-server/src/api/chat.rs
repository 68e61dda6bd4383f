//! What every API's chat says beside its messages.

use llama_hip::{Builder, ChatOptions, GenerateOptions, Overflow, Tool};
use serde_json::{Map, Value};

use super::reasoning::Reasoning;
use super::tools::ToolUse;

/// The client owns the history, so by default nothing is left out of it.
pub fn options(tools: ToolUse, reasoning: Reasoning, variables: Map<String, Value>) -> ChatOptions {
    let generate = GenerateOptions::new()
        .tool_choice(tools.choice)
        .parallel_tool_calls(!tools.is_single);
    let effort = reasoning
        .level
        .map(|level| ("reasoning_effort".into(), level.into()));
    ChatOptions::new()
        .overflow(Overflow::Error)
        .generate(generate)
        .with(tools.offered.into_iter().map(Tool::from), ChatOptions::tool)
        .with(reasoning.is_on, ChatOptions::reasoning)
        .with(
            effort.into_iter().chain(variables),
            |options, (name, value)| options.variable(name, value),
        )
}
