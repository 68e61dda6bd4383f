//! Which models are served, and how: from the command line, a file, and what is on this machine.

mod file;
mod options;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};
use clap::ArgMatches;
use llama_hip::{Installed, Origin, Source};

use self::file::{Config, Entry};
use self::options::Options;
use super::flags::Args;
use super::fleet::Spec;
use super::model_flags::{ServedFlags, WorkerArgs};
use crate::flags::{WrongCall, fetch, title};
use crate::input;
use crate::problem::Problem;

pub struct Roster {
    /// With the file's settings where none was typed.
    pub args: Args,
    pub specs: Vec<Spec>,
    /// How many of them were named, and so may need fetching. `--all` adds the rest.
    named: usize,
}

impl Roster {
    pub fn read(typed: Args, matches: &ArgMatches) -> Result<Self> {
        let in_file = |problem: Problem| match &typed.config {
            Some(path) => WrongCall(problem.about(path.display())),
            None => WrongCall(problem),
        };
        let config = match &typed.config {
            Some(path) => {
                Config::parse(&input::file(path)?, path.parent().unwrap_or(Path::new("")))
                    .map_err(in_file)?
            }
            None => Config::default(),
        };
        let options = Options::typed::<Args>(matches).over(&config.shared);
        let args: Args = options.parse(&typed.models).map_err(in_file)?;

        let mut entries = typed_entries(&args)?;
        entries.extend(config.models);
        let (named, mut names) = (entries.len(), HashSet::new());
        if let Some(twin) = entries
            .iter()
            .find(|entry| !names.insert(entry.name.clone()))
        {
            bail!(WrongCall(Problem::new(
                format!("two models are named {:?}", twin.name),
                "give each its own --alias"
            )));
        }
        if args.all {
            let installed = llama_hip::installed()?;
            entries.extend(
                installed
                    .iter()
                    .filter_map(installed_entry)
                    .filter(|entry| names.insert(entry.name.clone())),
            );
        }
        if entries.is_empty() {
            bail!(Problem::new(
                "there is no model to serve",
                "name one, or fetch one with `llama-hip pull`"
            ));
        }

        let shared = options.of::<ServedFlags>();
        let spec = |entry: Entry| -> Result<Spec> {
            let (options, source) = (entry.options.over(&shared), [entry.source]);
            let worker: WorkerArgs = options.parse(&source).map_err(|problem| {
                in_file(problem.about(format_args!("the model {:?}", entry.name)))
            })?;
            drop(worker.flags.sampling.options()?);
            worker.flags.loading.validate()?;
            Ok(Spec {
                name: entry.name,
                words: options.words(&source),
                worker,
            })
        };
        let specs = entries.into_iter().map(spec).collect::<Result<_>>()?;
        Ok(Self { args, specs, named })
    }

    /// Downloads and imports now, since a request never does. One bad model of several stops no other.
    pub fn fetch(&self) -> Result<()> {
        for spec in &self.specs[..self.named] {
            let loading = &spec.worker.flags.loading;
            let mut names = [&spec.worker.model].into_iter().chain(&loading.draft);
            let fetched = names.try_for_each(|name| {
                let source = Source::parse(name)?;
                loading.check_gpu_before_fetching(&source)?;
                fetch(&source).map(drop)
            });
            match fetched {
                Err(error)
                    if self.specs.len() == 1
                        || matches!(
                            error.downcast_ref(),
                            Some(llama_hip::SourceError::Cancelled)
                        ) =>
                {
                    return Err(error);
                }
                Err(error) => tracing::warn!("{}: {error}", spec.name),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

fn typed_entries(args: &Args) -> Result<Vec<Entry>> {
    let (aliases, models) = (args.alias.len(), args.models.len());
    if aliases > models {
        bail!(WrongCall(Problem::new(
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
        options: Options::default(),
    };
    Ok(args.models.iter().enumerate().map(entry).collect())
}

fn installed_entry(model: &Installed) -> Option<Entry> {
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
        options: Options::default(),
    })
}
