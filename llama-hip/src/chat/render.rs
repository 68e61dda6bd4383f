//! From messages to a prompt, through the model's template.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::generate::{Job, Prepared, Reader, ReplyParser, check_length};
use crate::native::{Template, Turn};
use crate::stack::on_deep_stack;
use crate::text::Tokenizer;
use crate::{ChatOptions, Error, GenerateOptions, Message, Model, Result, Token, ToolChoice, json};

const MAX_TOOLS: usize = 256;

/// A template with the tools and variables that it is rendered with, all checked.
pub(crate) struct Renderer {
    model: Model,
    template: Arc<Template>,
    tools: Vec<Value>,
    variables: Value,
    reasoning: bool,
}

pub(crate) struct Rendered {
    turn: Turn,
    pub(super) tokens: Vec<Token>,
}

impl Renderer {
    pub(crate) fn new(model: &Model, options: &ChatOptions) -> Result<Self> {
        let (tokenizer, template) = (model.tokenizer(), model.templates().get(&options.template)?);
        Error::check_range("the number of tools", options.tools.len(), 0..=MAX_TOOLS)?;
        options.tools.iter().try_for_each(crate::Tool::validate)?;
        options
            .variables
            .values()
            .try_for_each(|value| json::check_limits("a template variable", value))?;
        if !options.tools.is_empty() && !template.supports_tools().map_err(Error::template)? {
            return Err(Error::Unsupported {
                action: "call tools: its chat template has no place for them",
                fix: "use a model trained for tools, or give a template that has",
            });
        }
        let tools = options.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": marked(tokenizer, &function)})
        });
        Ok(Self {
            model: model.clone(),
            template,
            tools: tools.collect(),
            variables: options
                .variables
                .iter()
                .map(|(name, value)| (name.clone(), marked(tokenizer, value)))
                .collect(),
            reasoning: !options.skip_reasoning,
        })
    }

    /// Renders `messages` for a reply, if they fit a context of `limit`.
    pub(crate) fn render(
        &self,
        messages: &[&Message],
        options: &GenerateOptions,
        limit: usize,
    ) -> Result<Rendered> {
        let tokenizer = self.model.tokenizer();
        if messages.is_empty() {
            return Err(Error::invalid(
                "the chat",
                "it has no message",
                "add one before asking for a reply",
            ));
        }
        if options.tool_choice == ToolChoice::Required
            && (self.tools.is_empty() || options.constraint.is_some())
        {
            return Err(Error::invalid(
                "tool_choice",
                "a call is required, but none can be made",
                "offer a tool, and set no constraint",
            ));
        }
        check_length(
            messages
                .iter()
                .map(|message| tokenizer.fewest_tokens(message.content.len()))
                .sum(),
            limit,
        )?;

        let is_free = options.constraint.is_none();
        let mut tool_names = HashMap::new();
        let messages: Vec<_> = messages
            .iter()
            .map(|message| message_json(tokenizer, message, &mut tool_names))
            .collect::<Result<_>>()?;
        let request = json!({
            "messages": messages,
            "tools": self.tools,
            "tool_choice": if is_free { options.tool_choice } else { ToolChoice::None },
            "variables": self.variables,
            "reasoning": self.reasoning && is_free,
        });
        let render = || {
            self.template
                .render(&request.to_string())
                .map_err(Error::template)
        };
        // Only the tools' schemas are compiled here, and most turns have none.
        let turn = if self.tools.is_empty() {
            render()
        } else {
            on_deep_stack(render)
        }?;
        let tokens = tokenizer.open(tokenizer.encode_markup(&turn.prompt())?);
        check_length(tokens.len(), limit)?;
        Ok(Rendered { turn, tokens })
    }

    pub(crate) fn prepare(
        &self,
        Rendered { turn, tokens }: Rendered,
        options: &GenerateOptions,
        limit: usize,
    ) -> Result<Prepared> {
        #[derive(Deserialize)]
        struct Settings {
            stops: Vec<String>,
            visible_tokens: Vec<Token>,
        }

        let mut job = Job::new(&self.model, tokens.clone(), options, limit)?;
        if options.constraint.is_some() {
            return Ok(Prepared {
                job,
                reader: Reader::new(tokens, None),
            });
        }
        let settings: Settings =
            serde_json::from_str(&turn.settings()).map_err(|error| Error::Template {
                reason: error.to_string(),
            })?;
        job.follow_format(
            settings.stops,
            settings.visible_tokens,
            turn.tool_grammar().map_err(Error::template)?,
        );
        Ok(Prepared {
            job,
            reader: Reader::new(tokens, Some(ReplyParser::new(turn))),
        })
    }
}

/// A message in OpenAI's form. `tool_names` collects calls by id, since templates name the tool in its result.
fn message_json<'a>(
    tokenizer: &Tokenizer,
    message: &'a Message,
    tool_names: &mut HashMap<&'a str, &'a str>,
) -> Result<Value> {
    let mut fields = json!({"role": message.role, "content": tokenizer.mark(&message.content)});
    if !message.reasoning.is_empty() {
        fields["reasoning_content"] = tokenizer.mark(&message.reasoning).into();
    }
    if let Some(id) = &message.tool_call_id {
        fields["tool_call_id"] = tokenizer.mark(id).into();
        fields["name"] = tokenizer
            .mark(tool_names.get(id.as_str()).unwrap_or(&""))
            .into();
    }
    if !message.tool_calls.is_empty() {
        let calls = message.tool_calls.iter().map(|call| {
            tool_names.insert(&call.id, &call.name);
            // Parsed first: `\u003c` is a `<` too, and a mark after the `[` of an array would break it.
            let arguments = serde_json::from_str(&call.arguments).map_err(|error| Error::invalid("a tool call's arguments", format!("they are not JSON: {error}"), "give a JSON object"))?;
            let function = json!({"name": tokenizer.mark(&call.name), "arguments": marked(tokenizer, &arguments).to_string()});
            Ok(json!({"type": "function", "id": tokenizer.mark(&call.id), "function": function}))
        });
        fields["tool_calls"] = calls.collect::<Result<_>>()?;
    }
    Ok(fields)
}

fn marked(tokenizer: &Tokenizer, value: &Value) -> Value {
    match value {
        Value::String(text) => tokenizer.mark(text).into(),
        Value::Array(items) => items.iter().map(|item| marked(tokenizer, item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (tokenizer.mark(key), marked(tokenizer, field)))
            .collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
    }
}
