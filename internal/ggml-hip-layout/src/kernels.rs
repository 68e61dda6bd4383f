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

/// Whether ggml compiled for `target` is right on any GPU. Its host code picks a kernel by the GPU,
/// and its device code by the target's macros, which name only these two families as a whole.
pub fn is_sound(target: &Gfx) -> bool {
    let family = target.as_str().strip_suffix("-generic");
    family.is_none_or(|family| matches!(family, "gfx11" | "gfx12"))
}

/// Whether ggml compiled for `target` is right on `gpu`. RDNA 3.5 has kernels of its own.
pub fn suits(target: &Gfx, gpu: &Gfx) -> bool {
    let is_generic = target.as_str().ends_with("-generic");
    target.runs_on(gpu)
        && is_sound(target)
        && !(is_generic && gpu.architecture() == Some("RDNA3.5"))
}

#[test]
fn a_generic_target_suits_only_the_gpus_whose_kernels_it_has() {
    for (target, gpu, expected) in [
        ("gfx1151", "gfx1151", true),
        ("gfx1100", "gfx1103", false),
        ("gfx11-generic", "gfx1103", true),
        ("gfx11-generic", "gfx1151", false),
        ("gfx12-generic", "gfx1201", true),
        ("gfx10-3-generic", "gfx1030", false),
        ("gfx9-generic", "gfx906", false),
    ] {
        let found = suits(&target.parse().unwrap(), &gpu.parse().unwrap());
        assert_eq!(found, expected, "{target} on {gpu}");
    }
}
