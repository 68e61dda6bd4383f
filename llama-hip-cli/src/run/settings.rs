//! `/set` and `/show`: the sampling of a chat, which can change between answers.

use std::path::Path;

use anyhow::{Result, bail};
use clap::{Args, Command};
use llama_hip::{Builder, Chat, Constraint, Diagnostic, GenerateOptions};
use serde_json::json;
use toml::Value;

use crate::flags::SamplingFlags;
use crate::flags::setting::{Settable, Setting};
use crate::output;

pub struct Settings {
    sampling: SamplingFlags,
    constraint: Option<Constraint>,
}

impl Settings {
    pub fn new(sampling: SamplingFlags, constraint: Option<Constraint>) -> Self {
        Self {
            sampling,
            constraint,
        }
    }

    pub fn options(&self) -> Result<GenerateOptions> {
        Ok((self.sampling.options()?).with(self.constraint.clone(), GenerateOptions::constraint))
    }

    /// Takes `NAME VALUE` or `NAME=VALUE`, and Ollama's `parameter NAME VALUE`.
    pub fn set(&mut self, line: &str) -> Result<()> {
        let line = line.strip_prefix("parameter ").unwrap_or(line).trim_start();
        let (name, value) = line.split_once([' ', '\t', '=']).unwrap_or((line, ""));
        let name = name
            .trim_start_matches("--")
            .to_lowercase()
            .replace('_', "-");
        let mut command = flags();
        command.build();
        let Some(flag) = command
            .get_arguments()
            .find(|it| it.get_long() == Some(&name))
        else {
            let names = Vec::from_iter(command.get_arguments().filter_map(|flag| flag.get_long()));
            bail!(Diagnostic::new(
                format!("there is no setting {name:.40?}"),
                format!("type /set NAME VALUE, with one of {}", names.join(", "))
            ));
        };
        let value = match value
            .trim_start_matches([' ', '='])
            .trim_matches(['"', '\''])
        {
            "" if name == "ignore-eos" => false.into(),
            "" => Value::Array(Vec::new()),
            text => text.into(),
        };
        let mut changed = self.sampling.clone();
        let setting = Setting {
            command: &command,
            flag,
            value: &value,
            folder: Path::new(""),
        };
        let fix = "`llama-hip run --help` describes each setting";
        (changed.set(&setting)).map_err(|error| Diagnostic::new(error.cause, fix))?;
        drop(changed.options()?);
        self.sampling = changed;
        Ok(())
    }

    pub fn describe(&self, chat: &Chat) -> Result<String> {
        let (model, placement) = (chat.model(), chat.model().placement());
        // A template may refuse a chat that has no message yet.
        let used = chat.count_tokens().unwrap_or(0);
        let mut fields = vec![
            (
                "model",
                model
                    .info()
                    .name()
                    .unwrap_or(model.info().architecture())
                    .into(),
            ),
            ("runs on", placement.to_string()),
            (
                "context",
                format!("{used} of {} tokens", model.context_size()),
            ),
        ];
        if let Some(reason) = placement.cpu_reason() {
            fields.extend([
                ("because", reason.cause().into()),
                ("fix", reason.fix().into()),
            ]);
        }
        let (options, command) = (serde_json::to_string(&self.sampling.options()?)?, flags());
        // Through text, so that a float of 32 bits keeps its short form.
        let options: serde_json::Value = serde_json::from_str(&options)?;
        for name in command.get_arguments().filter_map(|flag| flag.get_long()) {
            let value = &options[name.replace("eos", "end").replace('-', "_")];
            let is_set = !value.is_null() && *value != json!([]);
            fields.push((
                name,
                if is_set {
                    value.to_string()
                } else {
                    "default".into()
                },
            ));
        }
        Ok(output::fields(fields))
    }
}

fn flags() -> Command {
    SamplingFlags::augment_args(Command::new("set").disable_help_flag(true))
}
