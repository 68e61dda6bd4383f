//! Which models are served, and how: from the command line, a file, and what is on this machine.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};
use llama_hip::{Diagnostic, Installed, Origin, Source, SourceError};

use super::config_file::{self, Entry};
use super::flags::Args;
use crate::flags::{fetch, title};
use crate::input;
use crate::usage_error::UsageError;

pub struct ModelList {
    pub entries: Vec<Entry>,
    /// How many of them were named, and so may need fetching. `--all` adds the rest.
    named: usize,
}

impl ModelList {
    /// Also gives `args` the file's settings, where none was typed.
    pub fn read(args: &mut Args, matches: &ArgMatches) -> Result<Self> {
        let mut from_file = Vec::new();
        if let Some(path) = args.config.clone() {
            let is_typed = |flag: &Arg| {
                matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
            };
            let folder = path.parent().unwrap_or(Path::new(""));
            from_file = config_file::apply(&input::file(&path)?, folder, args, &is_typed)
                .map_err(|error| UsageError(error.about(path.display())))?;
        }
        let mut entries = typed_entries(args)?;
        entries.extend(from_file);
        let (named, mut names) = (entries.len(), HashSet::new());
        if let Some(twin) = entries
            .iter()
            .find(|entry| !names.insert(entry.name.clone()))
        {
            let cause = format!("two models are named {:?}", twin.name);
            bail!(UsageError(Diagnostic::new(
                cause,
                "give each its own --alias"
            )));
        }
        if args.all {
            let installed = llama_hip::installed()?;
            let installed = installed.iter().filter_map(|it| installed_entry(it, args));
            entries.extend(installed.filter(|entry| names.insert(entry.name.clone())));
        }
        if entries.is_empty() {
            bail!(Diagnostic::new(
                "there is no model to serve",
                "name one, or fetch one with `llama-hip pull`"
            ));
        }
        Ok(Self { entries, named })
    }

    /// Downloads and imports now, since a request never does. One bad model of several stops no other.
    pub fn fetch(&self) -> Result<()> {
        for Entry {
            name,
            source,
            flags,
        } in &self.entries[..self.named]
        {
            let mut names = [source].into_iter().chain(&flags.loading.draft);
            let fetched = names.try_for_each(|name| {
                let source = Source::parse(name)?;
                flags.loading.check_gpu_before_fetching(&source)?;
                fetch(&source).map(drop)
            });
            match fetched {
                Err(error)
                    if self.entries.len() == 1
                        || matches!(error.downcast_ref(), Some(SourceError::Cancelled)) =>
                {
                    return Err(error);
                }
                Err(error) => tracing::warn!("{name}: {error}"),
                Ok(()) => drop(
                    Source::parse(source)?
                        .find()
                        .map(|found| flags.template.warn_of_unread_variables(&found.info)),
                ),
            }
        }
        Ok(())
    }
}

fn typed_entries(args: &Args) -> Result<Vec<Entry>> {
    let (aliases, models) = (args.alias.len(), args.models.len());
    if aliases > models {
        bail!(UsageError(Diagnostic::new(
            format!("there are {aliases} of --alias, and {models} of MODEL"),
            "give one for each, in their order"
        )));
    }
    let entry = |(index, source): (usize, &OsString)| Entry {
        name: args
            .alias
            .get(index)
            .cloned()
            .unwrap_or_else(|| title(source)),
        source: source.clone(),
        flags: args.served.clone(),
    };
    Ok(args.models.iter().enumerate().map(entry).collect())
}

fn installed_entry(model: &Installed, args: &Args) -> Option<Entry> {
    let path = model.path()?;
    // A name brings its projector along. That of a folder's import may load nothing.
    let is_local = model.origin() == Origin::Import && !model.name().starts_with("hf:");
    Some(Entry {
        name: title(model.name().as_ref()),
        source: if is_local {
            path.into()
        } else {
            model.name().into()
        },
        flags: args.served.clone(),
    })
}
