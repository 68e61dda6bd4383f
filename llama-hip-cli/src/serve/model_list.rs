//! Which models are served, and how: from the command line, a file, and what is on this machine.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};
use llama_hip::{Diagnostic, Installed, Source, SourceError};
use llama_hip_server::{Config, ModelConfig};

use super::config_file::{self, Entry};
use super::flags::Args;
use super::model_flags::ServedFlags;
use crate::flags::{fetch, lookup, title};
use crate::input;
use crate::usage_error::UsageError;

pub struct ModelList {
    /// Those that were named.
    entries: Vec<Entry>,
    /// The flags of the installed ones, if those are served too.
    installed: Option<ServedFlags>,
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
        let mut names = HashSet::new();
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
        let is_alone = entries.len() == 1 && !args.all;
        for entry in &mut entries {
            match lookup(&entry.source) {
                Ok(source) => entry.source = source.to_os_string(),
                Err(error) if is_alone => bail!(error),
                // Fetching it says why.
                Err(_) => {}
            }
        }
        Ok(Self {
            installed: (args.all || entries.is_empty()).then(|| args.served.clone()),
            entries,
        })
    }

    pub fn add_to(&self, mut config: Config) -> Result<Config> {
        for model in &self.entries {
            config = config.model(model.flags.config(&model.name, &model.source)?);
        }
        let Some(flags) = &self.installed else {
            return Ok(config);
        };
        let pattern = flags.config("", "".as_ref())?;
        let discover = move || {
            let installed = llama_hip::installed().map_err(llama_hip::Error::from)?;
            Ok(Vec::from_iter(
                installed.iter().filter_map(|model| served(model, &pattern)),
            ))
        };
        if discover()?.is_empty() && self.entries.is_empty() {
            let fix = "get one with `llama-hip run` or `llama-hip pull`, and it is served at once";
            tracing::warn!("{}", Diagnostic::new("no model is installed yet", fix));
        }
        Ok(config.discover(discover))
    }

    /// Downloads and imports now, since a request never does. One bad model of several stops no other.
    pub fn fetch(&self) -> Result<()> {
        for Entry {
            name,
            source,
            flags,
        } in &self.entries
        {
            let mut names = [source].into_iter().chain(&flags.loading.draft);
            let fetched = names.try_for_each(|name| {
                let source = Source::parse(name)?.lookup()?;
                flags.loading.check_gpu_before_fetching(&source)?;
                fetch(&source).map(drop)
            });
            match fetched {
                Err(error)
                    if self.entries.len() == 1 && self.installed.is_none()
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

/// Safetensors that have not been imported are left out, since a request never imports.
fn served(model: &Installed, pattern: &ModelConfig) -> Option<ModelConfig> {
    model.path()?;
    Some(pattern.for_model(model.name(), model.source()))
}
