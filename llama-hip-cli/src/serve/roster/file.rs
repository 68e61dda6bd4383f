//! The configuration file: `serve`'s flags at the top, and a table for each model.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};
use toml::{Table, Value};

use super::options::{Options, command, is_switch};
use crate::flags::switch;
use crate::problem::Problem;
use crate::serve::flags::Args;
use crate::serve::model_flags::ServedFlags;

const MAX_BYTES: usize = 1 << 20;
const FORM: &str =
    "give each model a table such as [models.\"my-name\"], with model = 'FILE or hf:OWNER/REPO'";
/// A relative path in one of these starts at the file's folder.
const PATHS: &[&str] = &["model", "draft", "lora", "projector", "template"];

#[derive(Debug, Default, PartialEq)]
pub struct Config {
    pub shared: Options,
    pub models: Vec<Entry>,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub source: OsString,
    pub options: Options,
}

impl Config {
    pub fn parse(text: &str, folder: &Path) -> Result<Self, Problem> {
        if text.len() > MAX_BYTES {
            return Err(Problem::new(
                "it is larger than 1 MiB",
                "name the server's TOML file",
            ));
        }
        let mut top: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            let cause = format!(
                "line {} is not TOML: {}",
                before.split('\n').count(),
                error.message()
            );
            Problem::new(
                cause,
                "write text in quotes, and a Windows path in single quotes",
            )
        })?;
        let models = match take(&mut top, "models") {
            None => Table::new(),
            Some(Value::Table(models)) => models,
            Some(_) => return Err(Problem::new("`models` is not a table of names", FORM)),
        };
        let flags = command::<ServedFlags>();
        let entry = |(name, table): (String, Value)| {
            Entry::read(&name, table, &flags, folder)
                .map_err(|problem| problem.about(format_args!("the model {name:?}")))
        };
        Ok(Self {
            shared: options(top, &command::<Args>(), folder)?,
            models: models.into_iter().map(entry).collect::<Result<_, _>>()?,
        })
    }
}

impl Entry {
    fn read(name: &str, table: Value, flags: &Command, folder: &Path) -> Result<Self, Problem> {
        let (source, rest) = match table {
            Value::Table(mut table) => (take(&mut table, "model"), table),
            source => (Some(source), Table::new()),
        };
        let source = source.filter(Value::is_str).ok_or_else(|| {
            Problem::new(
                "it has no `model`, or its name has a dot and no quotes",
                FORM,
            )
        })?;
        Ok(Self {
            name: name.trim().into(),
            source: word("model", &source, folder)?,
            options: options(rest, flags, folder)?,
        })
    }
}

fn spelling(key: &str) -> String {
    key.trim()
        .trim_start_matches("--")
        .to_lowercase()
        .replace('_', "-")
}

fn take(table: &mut Table, name: &str) -> Option<Value> {
    let key = table.keys().find(|key| spelling(key) == name)?.clone();
    table.remove(&key)
}

fn options(table: Table, flags: &Command, folder: &Path) -> Result<Options, Problem> {
    let mut options = Options::default();
    for (key, value) in table {
        let name = spelling(&key);
        let flag = flags
            .get_arguments()
            .find(|flag| flag.get_long() == Some(&name));
        let flag = flag.filter(|_| !["config", "alias"].contains(&&*name)).ok_or_else(|| match &*name {
            "model" | "alias" => Problem::new(format!("`{key}` has no place here"), FORM),
            _ => Problem::new(format!("`{key}` is not a setting here"), "use the names in `llama-hip serve --help`, and put the server's own above the first table"),
        })?;
        if options
            .set(flag, values(flag, &name, &value, folder)?)
            .is_some()
        {
            return Err(Problem::new(format!("`{name}` is set twice"), "keep one"));
        }
    }
    Ok(options)
}

fn values(flag: &Arg, name: &str, value: &Value, folder: &Path) -> Result<Vec<OsString>, Problem> {
    match value {
        _ if is_switch(flag) => {
            let is_on = serde_json::to_value(value).ok().as_ref().and_then(switch);
            let is_on = is_on.ok_or_else(|| {
                Problem::new(format!("`{name}` is a switch"), "write true or false")
            })?;
            Ok(Vec::from_iter(is_on.then(OsString::new)))
        }
        Value::Array(items) => items.iter().map(|item| word(name, item, folder)).collect(),
        Value::Table(variables) if name == "var" => {
            let pair = |(name, value)| format!("{name}={}", serde_json::json!(value)).into();
            Ok(variables.iter().map(pair).collect())
        }
        value => Ok(vec![word(name, value, folder)?]),
    }
}

fn word(name: &str, value: &Value, folder: &Path) -> Result<OsString, Problem> {
    match value {
        Value::String(text) if PATHS.contains(&name) => {
            if text.contains(char::is_control) {
                let cause = format!(
                    "`{name}` is {text:?}, in which a backslash has made a control character"
                );
                return Err(Problem::new(cause, "write a Windows path in single quotes"));
            }
            let beside = folder.join(text.trim());
            Ok(if beside.exists() {
                beside.into()
            } else {
                text.trim().into()
            })
        }
        Value::String(text) => Ok(text.into()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => {
            Ok(serde_json::json!(value).to_string().into())
        }
        _ => Err(Problem::new(
            format!("`{name}` is a {}", value.type_str()),
            "write text or a number",
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Result<Config, Problem> {
        Config::parse(text, Path::new("no such folder"))
    }

    #[test]
    fn each_way_to_write_a_setting_gives_the_same() {
        let clean = parse(
            "port = 1\n[models.a]\nmodel = 'hf:a/b'\nno-mmap = true\ngpu-layers = 3\nvar = ['x=2']",
        )
        .unwrap();
        let typed = "Port = '1'\r\n\r\n[Models.\"a\"]\r\nMODEL = \" hf:a/b \"\r\nno_mmap = 'On'\r\n--gpu_layers = 3\r\nvar = { x = 2 }\r\n";
        assert_eq!(parse(typed).unwrap(), clean);
        assert_eq!(
            clean.models[0].options.words(&[]),
            ["--gpu-layers=3", "--no-mmap", "--var=x=2", "--"]
        );
    }

    #[test]
    fn a_slip_is_named() {
        for (text, cause) in [
            (
                "[models.a]\nmodel = \"C:\\Users\\a.gguf\"",
                "line 2 is not TOML",
            ),
            ("[models.a]\nmodel = \"C:\\new.gguf\"", "a backslash"),
            ("[models.qwen2.5]\nmodel = 'a'", "has a dot"),
            ("[[models]]\nmodel = 'a'", "not a table of names"),
            (
                "[models.a]\nmodel = 'a'\nport = 1",
                "`port` is not a setting here",
            ),
            ("model = 'a'", "no place here"),
            ("no-mmap = 'maybe'", "a switch"),
            ("top-k = 1\ntop_k = 2", "set twice"),
        ] {
            let problem = parse(text).unwrap_err();
            assert!(problem.message.contains(cause), "{problem}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_never_becomes_a_flag(text in "(--[a-z]{1,6}|[ =a-z\"-]){0,6}") {
            let config = parse(&format!("stop = '{text}'")).unwrap();
            prop_assert_eq!(config.shared.words(&[]), [&*format!("--stop={text}"), "--"]);
            prop_assert!(config.shared.parse::<ServedFlags>(&[]).is_ok());
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_fix(text in r#"(\[models(\.a)?\]\n|model|ctx|var| = |'a'|1|\[|\]|\{|\}|\n){0,12}"#) {
            prop_assert!(parse(&text).err().is_none_or(|problem| !problem.fix.is_empty()));
        }
    }
}
