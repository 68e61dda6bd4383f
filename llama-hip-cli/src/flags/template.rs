//! How a conversation is put to the model.

use std::path::PathBuf;

use anyhow::Result;
use llama_hip::ChatOptions;
use serde_json::Value;

use super::Builder;
use crate::input;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Chat template")]
pub struct TemplateFlags {
    /// A Jinja chat template, in place of the model's.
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

    pub fn options(&self) -> Result<ChatOptions> {
        let template = self.template.as_deref().map(input::file).transpose()?;
        Ok(ChatOptions::new()
            .with(template, ChatOptions::template)
            .with(self.variables.clone(), |options, (name, value)| {
                options.variable(name, value)
            })
            .reasoning(!self.no_reasoning))
    }
}

fn variable(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok((name.trim().into(), value))
}
