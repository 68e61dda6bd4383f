//! The configuration file: `serve`'s flags at the top, and a table for each model.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};
use llama_hip::Diagnostic;
use toml::{Table, Value};

use super::flags::Args;
use super::model_flags::ServedFlags;
use crate::flags::setting::{self, Settable, Setting};

const MAX_BYTES: usize = 1 << 20;
const FORM: &str =
    "give each model a table such as [models.\"my-name\"], with model = 'FILE or hf:OWNER/REPO'";

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub source: OsString,
    pub flags: ServedFlags,
}

/// Sets each of `args` that was not typed, and gives the file's models. A model's own table wins over both.
pub fn apply(
    text: &str,
    folder: &Path,
    args: &mut Args,
    is_typed: &dyn Fn(&Arg) -> bool,
) -> Result<Vec<Entry>, Diagnostic> {
    if text.len() > MAX_BYTES {
        return Err(Diagnostic::new(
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
        Diagnostic::new(
            cause,
            "write text in quotes, and a Windows path in single quotes",
        )
    })?;
    let models = match take(&mut top, "models") {
        None => Table::new(),
        Some(Value::Table(models)) => models,
        Some(_) => return Err(Diagnostic::new("`models` is not a table of names", FORM)),
    };
    set_all(top, folder, args, is_typed)?;
    let entry = |(name, table): (String, Value)| {
        Entry::read(&name, table, args.served.clone(), folder)
            .map_err(|error| error.about(format_args!("the model {name:?}")))
    };
    models.into_iter().map(entry).collect()
}

impl Entry {
    fn read(
        name: &str,
        table: Value,
        mut flags: ServedFlags,
        folder: &Path,
    ) -> Result<Self, Diagnostic> {
        let (source, rest) = match table {
            Value::Table(mut table) => (take(&mut table, "model"), table),
            source => (Some(source), Table::new()),
        };
        let source = source.as_ref().and_then(Value::as_str).ok_or_else(|| {
            Diagnostic::new(
                "it has no `model`, or its name has a dot and no quotes",
                FORM,
            )
        })?;
        set_all(rest, folder, &mut flags, &|_| false)?;
        Ok(Self {
            name: name.trim().into(),
            source: setting::path("model", source, folder)?,
            flags,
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

fn set_all<F: Settable + clap::Args>(
    table: Table,
    folder: &Path,
    flags: &mut F,
    is_typed: &dyn Fn(&Arg) -> bool,
) -> Result<(), Diagnostic> {
    let (mut command, mut seen) = (F::augment_args(Command::new("serve")), HashSet::new());
    command.build();
    for (key, value) in &table {
        let name = spelling(key);
        if ["model", "alias"].contains(&&*name) {
            return Err(Diagnostic::new(format!("`{key}` has no place here"), FORM));
        } else if !seen.insert(name.clone()) {
            return Err(Diagnostic::new(
                format!("`{name}` is set twice"),
                "keep one",
            ));
        }
        let flag = command
            .get_arguments()
            .find(|flag| flag.get_long() == Some(&name));
        let is_known = match flag.filter(|_| name != "config") {
            Some(flag) => {
                is_typed(flag)
                    || flags.set(&Setting {
                        command: &command,
                        flag,
                        value,
                        folder,
                    })?
            }
            None => false,
        };
        if !is_known {
            let fix = "use the names in `llama-hip serve --help`, and put the server's own above the first table";
            return Err(Diagnostic::new(
                format!("`{key}` is not a setting here"),
                fix,
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn typed(words: &[&str]) -> Args {
        let command = Args::augment_args(Command::new("serve")).no_binary_name(true);
        Args::from_arg_matches(&command.get_matches_from([&["--config=file"], words].concat()))
            .unwrap()
    }

    /// The settings and the models, as `Debug` shows them.
    fn parse(text: &str) -> Result<[String; 2], Diagnostic> {
        let mut args = typed(&[]);
        let models = apply(text, Path::new("no such folder"), &mut args, &|_| false)?;
        Ok([format!("{args:?}"), format!("{models:?}")])
    }

    /// The example in the manual of the release that brought this file.
    #[test]
    fn the_released_example_is_read() {
        let text = "port = 11434\nidle-timeout = \"30m\"\n[models.coder]\nmodel = \"hf:Qwen/Qwen3-8B-GGUF\"\nctx = 32768\nparallel = 2\n[models.\"embed.v1\"]\nmodel = 'models\\embed.gguf'";
        let entry = |name: &str, source: &str, words| Entry {
            name: name.into(),
            source: source.into(),
            flags: typed(words).served,
        };
        let models = [
            entry(
                "coder",
                "hf:Qwen/Qwen3-8B-GGUF",
                &["--idle-timeout=30m", "--ctx=32768", "--parallel=2"],
            ),
            entry("embed.v1", "models\\embed.gguf", &["--idle-timeout=30m"]),
        ];
        let settings = typed(&["--port=11434", "--idle-timeout=30m"]);
        assert_eq!(
            parse(text).unwrap(),
            [format!("{settings:?}"), format!("{models:?}")]
        );
    }

    #[test]
    fn each_flag_can_be_set() {
        for flag in Args::augment_args(Command::new("serve")).get_arguments() {
            let name = flag
                .get_long()
                .filter(|name| !["config", "alias"].contains(name));
            let error = name.and_then(|name| parse(&format!("{name} = []")).err());
            assert!(
                error.is_none_or(|error| error.cause.contains("is a switch")),
                "{name:?}"
            );
        }
    }

    #[test]
    fn each_way_to_write_a_setting_gives_the_same() {
        let clean = parse(
            "port = 1\n[models.a]\nmodel = 'hf:a/b'\nno-mmap = true\ngpu-layers = 3\nvar = ['x=2']",
        )
        .unwrap();
        let typed = "Port = '1'\r\n\r\n[Models.\"a\"]\r\nMODEL = \" hf:a/b \"\r\nno_mmap = 'On'\r\n--gpu_layers = 3\r\nvar = { x = 2 }\r\n";
        assert_eq!(parse(typed).unwrap(), clean);
        let flags = super::tests::typed(&["--port=1", "--gpu-layers=3", "--no-mmap", "--var=x=2"]);
        assert!(
            clean[1].contains(&format!("{:?}", flags.served)),
            "{clean:?}"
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
            assert!(problem.cause.contains(cause), "{problem}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_never_becomes_a_flag(text in "(--[a-z]{1,6}|[ =a-z\"-]){0,6}") {
            let [settings, _] = parse(&format!("stop = '{text}'")).unwrap();
            prop_assert_eq!(settings, format!("{:?}", typed(&[&format!("--stop={text}")])));
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_fix(text in r#"(\[models(\.a)?\]\n|model|ctx|var| = |'a'|1|\[|\]|\{|\}|\n){0,12}"#) {
            prop_assert!(parse(&text).err().is_none_or(|problem| !problem.fix.is_empty()));
        }
    }
}
