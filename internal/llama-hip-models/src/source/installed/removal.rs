//! Deleting a model's files, and no other's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files;

use super::entry::{Installed, Origin};
use super::listing;
use super::shared::SharedBlob;
use crate::{Resolver, SourceError};

/// What removing a model deletes. Nothing is gone until it is [run](Self::run).
#[derive(Clone, Debug)]
#[must_use]
pub struct Removal {
    /// With their sizes. Links come first, so that an interruption leaves none that leads nowhere.
    files: Vec<(PathBuf, u64)>,
    /// What only those link to.
    shared: Vec<(SharedBlob, u64)>,
}

impl Resolver {
    pub fn removal(&self, keep_gguf: bool) -> Result<Removal, SourceError> {
        let mut others = listing::list(&self.settings)?;
        let model = others.swap_remove(self.find_among(&others)?);
        let refuse = |problem, fix| Err(self.not_removable(problem, fix));
        let doomed: BTreeSet<_> = match (model.origin, keep_gguf) {
            (Origin::Ollama, _) => return refuse("it is Ollama's", "use `ollama rm`"),
            (_, true) if model.files.is_empty() => {
                return refuse("it has no GGUF to keep", "pull it first");
            }
            (_, true) => {
                let is_weights =
                    |path: &&PathBuf| path.extension().is_some_and(|it| it == "safetensors");
                model.sources.iter().filter(is_weights).collect()
            }
            (_, false) => model.all_files().collect(),
        };
        // An import needs its safetensors only to be made again.
        let needed = others.iter().flat_map(|other| {
            other
                .files
                .iter()
                .chain(other.sources.iter().filter(|_| !keep_gguf))
        });
        let needed = BTreeSet::from_iter(needed);
        Ok(Removal::of(
            doomed
                .difference(&needed)
                .map(|&path| path.clone())
                .collect(),
        ))
    }

    fn find_among(&self, models: &[Installed]) -> Result<usize, SourceError> {
        let name = self.to_string();
        let real = |path: &Path| path.canonicalize().ok();
        let own = self.find().ok().map(|found| found.path);
        let is_named = |model: &Installed| model.name.eq_ignore_ascii_case(&name);
        let has_path = |model: &Installed| own.is_some() && model.path() == own.as_deref();
        let has_file = |model: &Installed| {
            (model.path().and_then(real))
                .is_some_and(|it| own.as_deref().and_then(real) == Some(it))
        };
        let tests: [&dyn Fn(&Installed) -> bool; 3] = [&is_named, &has_path, &has_file];
        let found = tests
            .into_iter()
            .find_map(|test| models.iter().position(test));
        found.ok_or_else(|| match own.is_some() {
            true => self.not_removable(
                "it is neither a download nor an import",
                "delete it yourself",
            ),
            false => self.not_removable(
                "it is not on this machine",
                "use a name from `llama-hip list`",
            ),
        })
    }

    fn not_removable(&self, problem: &'static str, fix: &'static str) -> SourceError {
        SourceError::NotRemovable {
            name: self.to_string(),
            problem,
            fix,
        }
    }
}

impl Removal {
    /// A snapshot's file takes its blob along, unless another file in that repository links to it too.
    /// A blob does the same with what it links to in the store that all repositories share.
    fn of(doomed: BTreeSet<PathBuf>) -> Self {
        let size = |path: &Path| {
            path.symlink_metadata()
                .ok()
                .filter(fs::Metadata::is_file)
                .map_or(0, |file| file.len())
        };
        let mut blobs = BTreeMap::new();
        for repository in BTreeSet::from_iter(doomed.iter().filter_map(|path| repository_of(path)))
        {
            let links = files::tree(&repository.join("snapshots"), Path::new(""));
            let (going, staying): (Vec<_>, Vec<_>) =
                (links.into_iter().map(|link| link.from)).partition(|link| doomed.contains(link));
            let stored = files::list(&repository.join("blobs"));
            let blob_of = |link: &PathBuf| stored.iter().find(|blob| is_same(blob, link));
            let kept = BTreeSet::from_iter(staying.iter().filter_map(blob_of));
            for link in &going {
                blobs.extend(
                    blob_of(link)
                        .map(|blob| (link.clone(), (!kept.contains(blob)).then(|| blob.clone()))),
                );
            }
        }
        let links = doomed.iter().map(|path| {
            (
                path.clone(),
                if blobs.contains_key(path) {
                    0
                } else {
                    size(path)
                },
            )
        });
        let freed = BTreeSet::from_iter(blobs.values().flatten());
        let shared = BTreeSet::from_iter(freed.iter().filter_map(|blob| SharedBlob::behind(blob)));
        let unused = shared.into_iter().filter(|blob| !blob.is_needed(&freed));
        Self {
            shared: unused
                .map(|blob| (blob.clone(), size(&blob.path)))
                .collect(),
            files: links
                .chain(freed.into_iter().map(|blob| (blob.clone(), size(blob))))
                .collect(),
        }
    }

    /// The disk that it frees.
    pub fn bytes(&self) -> u64 {
        self.sized().map(|(_, bytes)| bytes).sum()
    }

    /// The files and links that it deletes.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sized().map(|(path, _)| path.as_path())
    }

    fn sized(&self) -> impl Iterator<Item = (&PathBuf, u64)> {
        let own = self.files.iter().map(|(path, bytes)| (path, *bytes));
        own.chain(self.shared.iter().map(|(blob, bytes)| (&blob.path, *bytes)))
    }

    /// Deletes them. On Linux a program that has the model loaded goes on; Windows refuses.
    pub fn run(&self) -> Result<(), SourceError> {
        for (path, _) in &self.files {
            fs::remove_file(path).map_err(SourceError::io("delete", path))?;
        }
        (self.shared.iter()).try_for_each(|(blob, _)| blob.delete_if_unused())?;
        for repository in BTreeSet::from_iter(self.files().filter_map(repository_of)) {
            let is_empty = |part| files::tree(&repository.join(part), Path::new("")).is_empty();
            if is_empty("snapshots") && is_empty("blobs") {
                fs::remove_dir_all(repository).map_err(SourceError::io("delete", repository))?;
            }
        }
        Ok(())
    }
}

/// The folder in the hub's cache whose snapshots hold `path`.
fn repository_of(path: &Path) -> Option<&Path> {
    let is_repository = |folder: &&Path| {
        files::file_name(folder).starts_with("models--")
            && path.starts_with(folder.join("snapshots"))
    };
    path.ancestors().find(is_repository)
}

/// Where there are no symbolic links, a snapshot has a hard link, with its blob's size and time.
fn is_same(blob: &Path, link: &Path) -> bool {
    let stamp = |path: &Path| {
        path.metadata()
            .ok()
            .map(|file| (file.len(), file.modified().ok()))
    };
    match link.is_symlink() {
        true => link
            .canonicalize()
            .is_ok_and(|target| blob.canonicalize().is_ok_and(|blob| blob == target)),
        false => stamp(link).is_some() && stamp(link) == stamp(blob),
    }
}
