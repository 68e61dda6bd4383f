//! A flag's value in a configuration file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::builder::{EnumValueParser, TypedValueParser};
use clap::{Arg, Command, ValueEnum};
use llama_hip::Diagnostic;
use llama_hip_server::spelling::switch;
use toml::Value;

type Result<T> = std::result::Result<T, Diagnostic>;

/// It takes each spelling that its flag does, and a list for a flag that may be repeated.
pub struct Setting<'a> {
    pub command: &'a Command,
    pub flag: &'a Arg,
    pub value: &'a Value,
    /// Where a relative path starts.
    pub folder: &'a Path,
}

/// Flags that a file can set.
pub trait Settable {
    /// Replaces the flag's value. Says whether it is one of these flags.
    fn set(&mut self, setting: &Setting<'_>) -> Result<bool>;
}

impl Setting<'_> {
    pub fn name(&self) -> &str {
        self.flag.get_long().unwrap_or_default()
    }

    pub fn switch(&self) -> Result<bool> {
        let is_on = serde_json::to_value(self.value)
            .ok()
            .as_ref()
            .and_then(switch);
        is_on.ok_or_else(|| {
            Diagnostic::new(
                format!("`{}` is a switch", self.name()),
                "write true or false",
            )
        })
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        let items = self
            .value
            .as_array()
            .map_or(std::slice::from_ref(self.value), Vec::as_slice);
        let mut texts = Vec::new();
        for item in items {
            let text = match item {
                Value::String(text) => text.clone(),
                Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => {
                    serde_json::json!(item).to_string()
                }
                _ => {
                    return Err(Diagnostic::new(
                        format!("`{}` is a {}", self.name(), item.type_str()),
                        "write text or a number",
                    ));
                }
            };
            match self.flag.get_value_delimiter() {
                Some(delimiter) => texts.extend(text.split(delimiter).map(String::from)),
                None => texts.push(text),
            }
        }
        Ok(texts)
    }

    pub fn list<P: TypedValueParser>(&self, parser: P) -> Result<Vec<P::Value>> {
        let parse = |text: String| {
            parser
                .parse_ref(self.command, Some(self.flag), text.as_ref())
                .map_err(|error| {
                    let text = error.to_string();
                    let cause = text.split("\n\n").next().unwrap_or_default();
                    let fix = "`llama-hip serve --help` describes each setting";
                    Diagnostic::new(cause.trim_start_matches("error: ").trim_end(), fix)
                })
        };
        self.texts()?.into_iter().map(parse).collect()
    }

    pub fn one<P: TypedValueParser>(&self, parser: P) -> Result<Option<P::Value>> {
        self.only(self.list(parser)?)
    }

    pub fn parse<T>(&self) -> Result<Option<T>>
    where
        T: FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        self.one(T::from_str)
    }

    pub fn choice<T: ValueEnum + Send + Sync + 'static>(&self) -> Result<Option<T>> {
        self.one(EnumValueParser::new())
    }

    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let path = |text: &String| path(self.name(), text, self.folder).map(Into::into);
        self.texts()?.iter().map(path).collect()
    }

    pub fn path(&self) -> Result<Option<PathBuf>> {
        self.only(self.paths()?)
    }

    fn only<T>(&self, mut values: Vec<T>) -> Result<Option<T>> {
        match values.len() {
            ..=1 => Ok(values.pop()),
            _ => Err(Diagnostic::new(
                format!("`{}` has several values", self.name()),
                "keep one",
            )),
        }
    }
}

/// The file in `folder` that `text` names, if there is one, and else `text`, which may be a model's name.
pub fn path(name: &str, text: &str, folder: &Path) -> Result<OsString> {
    if text.contains(char::is_control) {
        let cause =
            format!("`{name}` is {text:?}, in which a backslash has made a control character");
        return Err(Diagnostic::new(
            cause,
            "write a Windows path in single quotes",
        ));
    }
    let beside = folder.join(text.trim());
    Ok(if beside.exists() {
        beside.into()
    } else {
        text.trim().into()
    })
}
