//! A model for your own tests, with no download.

use std::path::Path;

use llama_hip_synthetic::{Synthetic, TOOL_TEMPLATE};
use serde_json::{Value, json};

use crate::{Device, Model, ModelOptions, Result};

/// A real model with one small layer, whose weights are set so that it says what it is told at any temperature.
///
/// It runs through llama.cpp, a chat template, the grammars and the parser like any other.
///
/// ```
/// use llama_hip::testing::{ScriptedModel, tool_call};
/// use llama_hip::{ChatOptions, Message, Tool};
/// use serde_json::json;
///
/// let model = ScriptedModel::saying(tool_call("weather", json!({"city": "Oslo"})))
///     .after("Drizzle", "Take an umbrella.")
///     .load()?;
/// let weather = Tool::new("weather", "The weather now", json!({"properties": {"city": {"type": "string"}}}));
/// let mut chat = model.chat_with(ChatOptions::new().tool(weather))?;
/// let call = chat.send("What shall I wear?")?.finish()?.tool_calls.remove(0);
/// let answer = chat.send(Message::tool_result(call.id, "Drizzle"))?.finish()?;
/// assert_eq!(answer.text, "Take an umbrella.");
/// # Ok::<(), llama_hip::Error>(())
/// ```
///
/// # Panics
///
/// As a test should, it panics on a script that it cannot follow: one of more than about 6,000 bytes, with a
/// cue that is used twice or is a common word, or with a reply that only repeats itself.
#[derive(Clone, Debug)]
#[must_use]
pub struct ScriptedModel(Synthetic);

impl ScriptedModel {
    /// One that gives this reply to any prompt. Text between `<think>` and `</think>` is its reasoning.
    pub fn saying(reply: impl AsRef<str>) -> Self {
        let model = Synthetic::saying(reply.as_ref()).context_length(32768);
        Self(model.chat_template(TOOL_TEMPLATE))
    }

    /// Gives this reply instead if `cue`, a word of letters and digits, is anywhere in the prompt: in a question, say,
    /// or in a tool's result. Of several cues in a prompt, the one that was added last counts.
    pub fn after(self, cue: &str, reply: impl AsRef<str>) -> Self {
        Self(self.0.after(cue, reply.as_ref()))
    }

    /// Makes the reply that was added last repeat its last token until the context is full, for testing a stop button.
    pub fn endlessly(self) -> Self {
        Self(self.0.endlessly())
    }

    /// Writes it as a GGUF file, for code that loads its model by name.
    pub fn write(&self, path: impl AsRef<Path>) -> std::io::Result<()> {
        self.0.write(path)
    }

    /// Loads it on one thread of the CPU.
    pub fn load(&self) -> Result<Model> {
        let options = ModelOptions::new().device(Device::Cpu).threads(1);
        options.mmap(false).load(self.0.file())
    }
}

/// The part of a reply that calls a tool. Join several for parallel calls.
pub fn tool_call(name: &str, arguments: Value) -> String {
    let name = json!(name);
    format!("<tool_call>\n{{\"name\": {name}, \"arguments\": {arguments}}}\n</tool_call>")
}
