//! The GPU code that ROCm's BLAS libraries read from files beside themselves.

use std::path::{Path, PathBuf};

use rocm_locate::Gfx;
use rocm_locate::kernels::{file_target, rocblas_dir};

use crate::files::{Entry, file_name, tree};
use crate::os::stem_of;

/// The files that a library needs for `targets`, placed where it will look from its new place.
pub fn files_for(library: &Entry, targets: &[Gfx]) -> Vec<Entry> {
    let new_dir = library.to.parent().unwrap_or(&library.to);
    let existing = |relative: &str| {
        dirs_of(library)
            .map(|dir| dir.join(relative))
            .find(|dir| dir.is_dir())
    };

    let mut files = Vec::new();
    match stem_of(&library.to).as_deref() {
        Some("rocblas") => {
            if let Some((dir, beside)) =
                dirs_of(library).find_map(|beside| Some((rocblas_dir(&beside)?, beside)))
            {
                // Debian's rocBLAS looks in `rocblas/<version>/library`.
                let relative = dir
                    .strip_prefix(beside)
                    .ok()
                    .filter(|path| path.starts_with("rocblas"));
                files.extend(tree(
                    &dir,
                    &new_dir.join(relative.unwrap_or(Path::new("rocblas/library"))),
                ));
            }
            if let Some(dir) = existing("../.kpack") {
                let packs = tree(&dir, &new_dir.with_file_name(".kpack"));
                files.extend(
                    packs
                        .into_iter()
                        .filter(|pack| file_name(&pack.to).starts_with("blas")),
                );
            }
        }
        Some("hipblaslt") => {
            if let Some(dir) = existing("hipblaslt/library") {
                files.extend(tree(&dir, &new_dir.join("hipblaslt/library")));
            }
        }
        _ => {}
    }
    let is_chosen = |owner: Gfx| {
        targets
            .iter()
            .any(|target| target.runs_on(&owner) || owner.runs_on(target))
    };
    // A file that names no target, such as `*_fallback.dat`, is shared by all.
    files.retain(|file| file_target(&file.to).is_none_or(is_chosen));
    files
}

/// The folder of kernels that holds a file which [`files_for`] placed.
pub(crate) fn folder_of(file: &Path) -> Option<&Path> {
    let holds_kernels = |dir: &&Path| {
        ["rocblas", "hipblaslt", ".kpack"]
            .iter()
            .any(|name| dir.ends_with(name))
    };
    file.parent()?.ancestors().find(holds_kernels)
}

/// In a tree of links the kernels may lie beside the link, or only beside the real file.
pub fn dirs_of(library: &Entry) -> impl Iterator<Item = PathBuf> {
    let paths = [Some(library.from.clone()), library.from.canonicalize().ok()];
    paths
        .into_iter()
        .filter_map(|path| Some(path?.parent()?.to_owned()))
}
