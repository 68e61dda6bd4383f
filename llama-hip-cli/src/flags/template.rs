//! How a conversation is put to the model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use llama_hip::{ChatOptions, Model};
use serde_json::Value;

use super::{Builder, WrongCall};
use crate::input;
use crate::problem::Problem;

const THINKING: &str = "enable_thinking";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Chat template")]
pub struct TemplateFlags {
    /// A Jinja chat template, or a tokenizer_config.json that holds one, in place of the model's.
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,

    /// Set a variable of the template to JSON, or else to text; may be repeated.
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, Value)>,

    /// Ask a model that can think before it answers not to.
    #[arg(long)]
    no_reasoning: bool,
}

impl TemplateFlags {
    pub fn names_a_file(&self) -> bool {
        self.template.is_some()
    }

    /// The Jinja text that `--template` names.
    pub fn text(&self) -> Result<Option<String>> {
        let file = self.template.as_deref().map(input::file).transpose()?;
        let options = ChatOptions::new().with(file, ChatOptions::template);
        Ok(options.template_text().map(Into::into))
    }

    pub fn options(&self) -> Result<ChatOptions> {
        let mut variables = BTreeMap::new();
        for (name, value) in &self.variables {
            if (variables.insert(name.as_str(), value)).is_some_and(|earlier| earlier != value) {
                tracing::warn!("--var sets {name} more than once, and the last value counts");
            }
        }
        // The reply's parser must know of this one too.
        let reasoning = match variables.remove(THINKING).map(switch) {
            None => !self.no_reasoning,
            Some(Some(is_on)) if !(is_on && self.no_reasoning) => is_on,
            Some(_) => bail!(WrongCall(Problem::new(
                format!("--var {THINKING} must be true or false, and false with --no-reasoning"),
                "give --no-reasoning alone, or neither"
            ))),
        };
        let template = self.template.as_deref().map(input::file).transpose()?;
        if let Some(template) = &template {
            self.warn_of_variables_missing_from(template);
        }
        Ok(ChatOptions::new()
            .with(template, ChatOptions::template)
            .with(variables, |options, (name, value)| {
                options.variable(name, value.clone())
            })
            .reasoning(reasoning))
    }

    /// For the model's own template. [`options`](Self::options) does this for a file's.
    pub fn warn_of_unread_variables(&self, model: &Model) {
        if let (None, Some(template)) = (&self.template, model.info().chat_template()) {
            self.warn_of_variables_missing_from(template);
        }
    }

    fn warn_of_variables_missing_from(&self, template: &str) {
        for (name, _) in &self.variables {
            if !template.contains(name) {
                tracing::warn!("--var {name} has no use, since the chat template never reads it");
            }
        }
    }
}

/// On or off, as people and clients write them.
pub fn switch(value: &Value) -> Option<bool> {
    match &*value.to_string().trim_matches('"').to_ascii_lowercase() {
        "true" | "1" | "on" | "yes" | "enabled" | "adaptive" | "between_tools" | "auto" => {
            Some(true)
        }
        "false" | "0" | "off" | "no" | "disabled" => Some(false),
        _ => None,
    }
}

fn variable(text: &str) -> Result<(String, Value), &'static str> {
    let parts = text.split_once('=');
    let parts = parts.filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = parts.ok_or("write it as NAME=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok((name.trim().into(), value))
}
