//! How a conversation is put to the model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use llama_hip::Diagnostic;
use llama_hip::{Builder, ChatOptions, ModelInfo};
use llama_hip_server::spelling::switch;
use serde_json::Value;

use super::setting::{Settable, Setting};
use crate::input;
use crate::usage_error::UsageError;

const THINKING: &str = "enable_thinking";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Chat template")]
pub struct TemplateFlags {
    /// A Jinja chat template, or a tokenizer_config.json that holds one, in place of the model's.
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,

    /// Set a variable of the template to JSON, or else to text; may be repeated.
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, Value)>,

    /// Ask a model that can think before it answers not to.
    #[arg(long)]
    no_reasoning: bool,
}

impl TemplateFlags {
    pub fn options(&self) -> Result<ChatOptions> {
        let options = self.without_file()?;
        let template = self.template.as_deref().map(input::file).transpose()?;
        Ok(options.with(template, ChatOptions::template))
    }

    /// For a caller that has the file read later.
    pub fn without_file(&self) -> Result<ChatOptions> {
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
            Some(_) => bail!(UsageError(Diagnostic::new(
                format!("--var {THINKING} must be true or false, and false with --no-reasoning"),
                "give --no-reasoning alone, or neither"
            ))),
        };
        Ok(ChatOptions::new()
            .with(variables, |options, (name, value)| {
                options.variable(name, value.clone())
            })
            .reasoning(reasoning))
    }

    pub fn warn_of_unread_variables(&self, model: &ModelInfo) {
        let own = || model.chat_template().map(String::from);
        let Some(template) =
            (self.template.as_deref()).map_or_else(own, |file| input::file(file).ok())
        else {
            return;
        };
        for (name, _) in &self.variables {
            if !template.contains(name) {
                tracing::warn!("--var {name} has no use, since the chat template never reads it");
            }
        }
    }
}

impl Settable for TemplateFlags {
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool, Diagnostic> {
        match setting.name() {
            "template" => self.template = setting.path()?,
            "no-reasoning" => self.no_reasoning = setting.switch()?,
            "var" => {
                self.variables = match setting.value.as_table() {
                    Some(table) => (table.iter())
                        .map(|(name, value)| (name.trim().into(), serde_json::json!(value)))
                        .collect(),
                    None => setting.list(variable)?,
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn variable(text: &str) -> Result<(String, Value), &'static str> {
    let parts = text.split_once('=');
    let parts = parts.filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = parts.ok_or("write it as NAME=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok((name.trim().into(), value))
}
