//! The store that huggingface_hub shares between repositories: `blobs/XX/HASH` in the cache holds a
//! large file, each repository's own blob is a link to it, and `HASH.refs` lists those links.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ggml_hip_layout::files::list;

use crate::SourceError;
use crate::store::{Reporter, files};

/// It holds the version of the layout.
const MARKER: &str = ".huggingface-shared-blobs";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SharedBlob {
    pub path: PathBuf,
    cache: PathBuf,
}

impl SharedBlob {
    /// What a repository's blob links to, if that is in the store.
    pub fn behind(blob: &Path) -> Option<Self> {
        let cache = blob.ancestors().nth(3)?;
        let store = cache.join("blobs").canonicalize().ok()?;
        let path = blob.canonicalize().ok()?;
        let is_known = fs::read_to_string(store.join(MARKER)).ok()?.trim() == "1";
        (is_known && path.ancestors().nth(2) == Some(&store)).then(|| Self {
            path,
            cache: cache.to_owned(),
        })
    }

    /// Whether a blob other than those that are `going` links to it, in a repository of any kind.
    /// The list of links is only a hint, so this looks at them all. One that cannot be read may.
    pub fn is_needed(&self, going: &BTreeSet<&PathBuf>) -> bool {
        let links_to_it = |blob: PathBuf| {
            !going.contains(&blob) && blob.canonicalize().is_ok_and(|it| it == self.path)
        };
        list(&self.cache).into_iter().any(|repository| {
            match fs::read_dir(repository.join("blobs")) {
                Ok(blobs) => blobs.flatten().map(|it| it.path()).any(links_to_it),
                Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
            }
        })
    }

    /// The hub's tools link to it only under this lock, and one may have done so since the plan was made.
    pub fn delete_if_unused(&self) -> Result<(), SourceError> {
        let reporter = &mut Reporter(&mut |_| ControlFlow::Continue(()));
        let _lock = files::lock(&self.path.with_extension("lock"), "", reporter)?;
        if !self.is_needed(&BTreeSet::new()) {
            fs::remove_file(&self.path).map_err(SourceError::io("delete", &self.path))?;
            let _ = fs::remove_file(self.path.with_extension("refs"));
        }
        Ok(())
    }
}
