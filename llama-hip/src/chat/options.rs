//! The settings of a conversation.

use ggml_hip_layout::text::without_bom;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{GenerateOptions, Message, Role, Tool};

/// What a chat does when its history no longer fits the context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Overflow {
    /// Leaves the oldest turns out of the prompt; the history keeps them.
    ///
    /// This happens only when the history does not fit, or leaves no room for a `max_tokens` that
    /// is set, counted up to an eighth of the context. As few turns go as free a quarter of the
    /// context for the reply, or `max_tokens` if that is less. Every system message and the newest
    /// question stay. If that turn alone is too long, its oldest calls go with their results, and
    /// then the ends of long results. A warning is logged, and [`Usage`](crate::Usage) counts what went.
    #[default]
    DropOldest,
    /// Fails with [`Error::TooLong`](crate::Error::TooLong).
    Error,
}

/// How a conversation is put to the model. It serialises without its Rust functions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct ChatOptions {
    pub(crate) generate: GenerateOptions,
    pub(super) template: Option<String>,
    pub(super) variables: Map<String, Value>,
    pub(crate) tools: Vec<Tool>,
    pub(super) reasoning: Option<bool>,
    #[serde(rename = "continue_final_message")]
    pub(crate) continues: bool,
    pub(crate) overflow: Overflow,
    #[cfg(feature = "json")]
    #[serde(skip)]
    pub(crate) functions: super::functions::Functions,
    #[cfg(feature = "json")]
    pub(super) shows_schema: bool,
}

impl ChatOptions {
    /// The model's own template, with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// How replies are generated.
    pub fn generate(mut self, options: GenerateOptions) -> Self {
        self.generate = options;
        self
    }

    /// Uses this Jinja template, of up to 1 MiB, in place of the model's. It is trusted: it writes
    /// control tokens. The text of a `tokenizer_config.json` or `chat_template.json` stands for the template in it.
    ///
    /// ```
    /// # use llama_hip::ChatOptions;
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let template = "Today is {{ day }}.\n{% for m in messages %}{{ m.role }}: {{ m.content }}\n\
    ///                 {% endfor %}{% if add_generation_prompt %}assistant:{% endif %}";
    /// let mut chat = model.chat_with(ChatOptions::new().template(template).variable("day", "Friday"))?;
    /// let prompt = chat.send("Hi")?.finish()?.prompt_tokens;
    /// assert_eq!(model.detokenize(&prompt)?, "Today is Friday.\nuser: Hi\nassistant:");
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn template(mut self, jinja: impl AsRef<str>) -> Self {
        let text = without_bom(jinja.as_ref());
        self.template = Some(
            template_in(text)
                .as_deref()
                .unwrap_or(text)
                .replace("\r\n", "\n"),
        );
        self
    }

    /// The Jinja text that [`template`](Self::template) has set.
    pub fn template_text(&self) -> Option<&str> {
        self.template.as_deref()
    }

    /// Sets a variable that the template reads. Its text never becomes a control token.
    ///
    /// `reasoning_effort` may be `minimal`, `low`, `medium`, `high`, `xhigh` or `max`. A template that
    /// refuses the level gets the nearest one that it takes.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Offers the model a tool, through its template. A call that it opens is held to the tool's schema.
    ///
    /// ```
    /// # use llama_hip::{ChatOptions, Message, Tool};
    /// # #[cfg(feature = "json")] {
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().chat_template(tests::TOOL_TEMPLATE).file())?;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Weather {
    ///     city: String,
    /// }
    ///
    /// let options = ChatOptions::new().tool(Tool::of::<Weather>("weather", "The weather now"));
    /// # let options = options.generate(llama_hip::GenerateOptions::new().max_tokens(8));
    /// let mut chat = model.chat_with(options)?;
    /// let mut output = chat.send("Do I need an umbrella in Oslo?")?.finish()?;
    /// while !output.tool_calls.is_empty() {
    ///     for call in &output.tool_calls {
    ///         let Weather { city } = call.parse()?;
    ///         chat.push(Message::tool_result(&call.id, format!("Rain in {city}")));
    ///     }
    ///     output = chat.reply()?.finish()?;
    /// }
    /// # }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Whether a model that can think before it answers should. The default is yes.
    pub fn reasoning(mut self, enabled: bool) -> Self {
        self.reasoning = Some(enabled);
        self
    }

    /// Whether a reply to a history that ends with the assistant's message goes on with that message.
    /// The output then has only the new text. By default a new message starts.
    pub fn continue_final_message(mut self, continues: bool) -> Self {
        self.continues = continues;
        self
    }

    /// What to do when the history no longer fits the context.
    pub fn overflow(mut self, policy: Overflow) -> Self {
        self.overflow = policy;
        self
    }

    /// These, with the template, the variables and the settings of `base` where they say nothing.
    #[cfg(feature = "worker")]
    pub(crate) fn over(self, base: Self) -> Self {
        Self {
            generate: self.generate.over(base.generate),
            template: self.template.or(base.template),
            variables: base.variables.into_iter().chain(self.variables).collect(),
            reasoning: self.reasoning.or(base.reasoning),
            ..self
        }
    }

    /// Whether a reply to `messages` goes on with the last of them.
    pub(crate) fn continues(&self, messages: &[Message]) -> bool {
        self.continues && ends_open(messages)
    }
}

pub(super) fn ends_open(messages: &[Message]) -> bool {
    (messages.last()).is_some_and(|last| last.role == Role::Assistant && last.tool_calls.is_empty())
}

/// transformers saves one template, or a list of named ones.
fn template_in(json: &str) -> Option<String> {
    let config: Value = serde_json::from_str(json).ok()?;
    let saved = config.get("chat_template")?;
    let named = |name| {
        Some(
            &saved
                .as_array()?
                .iter()
                .find(|entry| entry["name"] == name)?["template"],
        )
    };
    let template = named("default")
        .or_else(|| named("tool_use"))
        .unwrap_or(saved);
    template.as_str().map(str::to_owned)
}
