//! What this machine has of a model: its snapshots, and imports that may outlive them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::cache::{self, Cache};
use super::model::Model;
use crate::source::hub_name::HubName;
use crate::source::importer::{self, Importer};
use crate::source::settings::Settings;
use crate::store::Reporter;
use crate::{ModelInfo, SourceError};

pub(super) struct LocalCopies<'a> {
    pub name: &'a HubName,
    pub cache: Cache,
    pub wants_projector: bool,
    settings: &'a Settings,
}

impl<'a> LocalCopies<'a> {
    pub fn new(
        name: &'a HubName,
        root: &Path,
        settings: &'a Settings,
        wants_projector: bool,
    ) -> Self {
        Self {
            wants_projector,
            name,
            cache: Cache::new(root, &name.repository, name.revision.as_deref()),
            settings,
        }
    }

    pub fn importer(&self) -> Result<Importer, SourceError> {
        let HubName {
            repository,
            quantization,
            ..
        } = self.name;
        let title = repository.rsplit('/').next().unwrap_or(repository);
        let name = format!("hf:{repository}");
        importer::new(&name, title, quantization.as_deref(), self.settings)
    }

    /// What the revision's latest import is remembered under.
    pub fn origin(&self) -> String {
        let revision = self.name.revision.as_deref().unwrap_or("main");
        format!("hf:{}@{revision}", self.name.repository)
    }

    /// transformers downloads an embedder without the files that say how it pools, and a guess at
    /// that would give other vectors.
    fn import(&self, snapshot: &Path, reporter: &mut Reporter<'_>) -> Result<PathBuf, SourceError> {
        const MODULES: &str = "modules.json";
        let importer = self.importer()?;
        let lacks_nothing = || {
            // Only a download of the whole repository has this one.
            snapshot.join(".gitattributes").exists()
                || self.cache.is_known_absent(snapshot, MODULES)
                || !importer.stems_under(&self.origin()).is_empty()
                || importer.find(snapshot).is_some()
        };
        if importer.guesses_pooling(snapshot) && !lacks_nothing() {
            let reason = "another tool left out this file, which says how the model pools, and the hub cannot be asked for it";
            return Err(SourceError::damaged(&snapshot.join(MODULES), reason));
        }
        importer.import(snapshot, reporter)
    }

    /// The newest sound copy, else the fault in the newest. Only with a reporter does it import.
    pub fn open(
        &self,
        mut reporter: Option<&mut Reporter<'_>>,
    ) -> Result<Option<PathBuf>, SourceError> {
        let importer = self.importer().ok().filter(|_| self.name.file.is_none());
        let is_final = reporter.is_some();
        let (mut found, mut fault) = (None, None);
        let with_files = |snapshot: PathBuf| (cache::files(&snapshot), snapshot);
        let snapshots = Vec::from_iter(self.cache.snapshots().into_iter().map(with_files));
        // Each snapshot has only the files that were fetched while it was the newest.
        let held = snapshots.iter().flat_map(|(files, _)| files);
        let held = Vec::from_iter(BTreeSet::from_iter(held.map(String::as_str)));
        let labelled = match (&self.name.quantization, Model::choose(self.name, &held)) {
            (Some(_), Ok(Model::Gguf(parts))) => Some(parts),
            _ => None,
        };
        for (files, snapshot) in &snapshots {
            let files: Vec<_> = files.iter().map(String::as_str).collect();
            let model = Model::choose(self.name, &files);
            let is_safetensors = matches!(model, Ok(Model::Safetensors { .. }));
            let opened = if let Ok(Model::Gguf(parts)) = model {
                if labelled.as_ref().is_some_and(|meant| *meant != parts) {
                    continue;
                }
                let path = snapshot.join(parts[0]);
                ModelInfo::read(&path).map(|_| path).map_err(Into::into)
            } else if let Some(reporter) = reporter.take_if(|_| is_safetensors) {
                self.import(snapshot, reporter)
            } else if let Some(importer) = &importer
                && let Some(path) = importer.find(snapshot)
            {
                match reporter.as_deref_mut() {
                    Some(reporter) => importer.import(snapshot, reporter),
                    None => Ok(path),
                }
            } else if let Err(error) = model
                && Model::is_ambiguous(self.name, &files)
            {
                Err(error)
            } else {
                continue;
            };
            match opened {
                Ok(path) => {
                    found = Some(path);
                    break;
                }
                Err(SourceError::Cancelled) => return Err(SourceError::Cancelled),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        match (found.or_else(|| importer?.recall(&self.origin())), fault) {
            (None, Some(error)) => Err(error),
            (found, Some(error)) if is_final => {
                tracing::warn!(%error, "using an earlier copy of {}", self.name);
                Ok(found)
            }
            (found, _) => Ok(found),
        }
    }
}
