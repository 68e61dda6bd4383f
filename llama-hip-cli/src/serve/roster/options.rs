//! Flags as data, so that a file's and the command line's can be merged, and handed to a worker.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::problem::Problem;

/// The words of each flag, by its long name. A switch that is off has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(BTreeMap<String, Vec<OsString>>);

pub fn command<A: clap::Args>() -> Command {
    let mut command = A::augment_args(
        Command::new("serve")
            .no_binary_name(true)
            .disable_help_flag(true),
    );
    command.build();
    command
}

pub fn is_switch(flag: &Arg) -> bool {
    flag.get_num_args()
        .is_some_and(|range| !range.takes_values())
}

impl Options {
    /// Those of `A`'s flags that were typed.
    pub fn typed<A: clap::Args>(matches: &ArgMatches) -> Self {
        let mut options = Self::default();
        for flag in command::<A>().get_arguments() {
            let id = flag.get_id().as_str();
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                options.set(
                    flag,
                    matches.get_raw(id).into_iter().flatten().map(Into::into),
                );
            }
        }
        options
    }

    /// A switch is on if it has any value.
    pub fn set(
        &mut self,
        flag: &Arg,
        values: impl IntoIterator<Item = OsString>,
    ) -> Option<Vec<OsString>> {
        let name = flag.get_long()?;
        let word = |value: OsString| match is_switch(flag) {
            true => format!("--{name}").into(),
            false => OsString::from_iter([format!("--{name}=").into(), value]),
        };
        self.0
            .insert(name.into(), values.into_iter().map(word).collect())
    }

    pub fn over(&self, defaults: &Self) -> Self {
        Self(
            defaults
                .0
                .clone()
                .into_iter()
                .chain(self.0.clone())
                .collect(),
        )
    }

    /// Only the flags that `A` has.
    pub fn of<A: clap::Args>(mut self) -> Self {
        let command = command::<A>();
        self.0.retain(|name, _| {
            command
                .get_arguments()
                .any(|flag| flag.get_long() == Some(name))
        });
        self
    }

    /// A command line, on which no name can pass for a flag.
    pub fn words(&self, names: &[OsString]) -> Vec<OsString> {
        let flags = self.0.values().flatten().cloned();
        flags
            .chain(["--".into()])
            .chain(names.iter().cloned())
            .collect()
    }

    pub fn parse<A: clap::Args>(&self, names: &[OsString]) -> Result<A, Problem> {
        let matches = command::<A>().try_get_matches_from(self.words(names));
        matches
            .and_then(|matches| A::from_arg_matches(&matches))
            .map_err(|error| {
                let text = error.to_string();
                let cause = text
                    .split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                Problem::new(
                    cause.trim_end(),
                    "`llama-hip serve --help` describes each setting",
                )
            })
    }
}
