//! The kernel folders of rocBLAS and hipBLASLt, in an install or on their own in a bundle.

use std::path::{Path, PathBuf};

use crate::probe::Probe;
use crate::target::as_set;
use crate::{Gfx, Host, Os};

/// Where rocBLAS looks, in order, from the folder that it was loaded from. Debian adds the last.
const ROCBLAS_SEARCH: [&str; 6] = [
    "../../Tensile/library",
    "library",
    "../rocblas/library",
    "../Tensile/library",
    "rocblas/library",
    "rocblas/*/library",
];

/// The targets that a kernel folder such as `rocblas/library` serves, sorted.
///
/// A target counts only if the index that the library opens for it is there, in the folder itself
/// or in a subfolder for that target. rocBLAS aborts the process on any other target. A missing
/// folder serves none.
pub fn targets(kernel_dir: &Path) -> Vec<Gfx> {
    targets_in(&Probe::new(&Host::bare(Os::Linux)), kernel_dir)
}

/// The kernel folder that a rocBLAS loaded from `library_dir` uses, unless
/// `ROCBLAS_TENSILE_LIBPATH` names another.
pub fn rocblas_dir(library_dir: &Path) -> Option<PathBuf> {
    rocblas_dir_in(&Probe::new(&Host::bare(Os::Linux)), library_dir)
}

/// The target that a kernel file or kernel pack belongs to, given its path from the kernel folder.
///
/// `None` means that every target needs the file.
///
/// ```
/// use rocm_locate::kernels::file_target;
///
/// assert_eq!(file_target("Kernels.so-000-gfx90a-xnack+.hsaco".as_ref()), "gfx90a".parse().ok());
/// assert_eq!(file_target("TensileLibrary_Type_HH_fallback.dat".as_ref()), None);
/// ```
pub fn file_target(relative_path: &Path) -> Option<Gfx> {
    relative_path
        .to_string_lossy()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .find_map(Gfx::parse)
}

pub(crate) fn rocblas_dir_in(probe: &Probe, library_dir: &Path) -> Option<PathBuf> {
    let found = probe.first(library_dir, &ROCBLAS_SEARCH)?;
    if found.iter().any(|part| part == "..") {
        probe.canonical(&found)
    } else {
        Some(found)
    }
}

pub(crate) fn targets_in(probe: &Probe, dir: &Path) -> Vec<Gfx> {
    let names = probe.names(dir);
    let mut targets = indexed_targets(&names);
    let mut nested = Vec::new();
    for name in names.iter().filter(|name| name.starts_with("gfx")) {
        let subfolder = dir.join(name);
        let Some(gfx) = file_target(name.as_ref()) else {
            continue;
        };
        if !probe
            .metadata(&subfolder)
            .is_some_and(|metadata| metadata.is_dir())
        {
            continue;
        }
        // Once a target has a subfolder, the library looks nowhere else.
        targets.retain(|flat| *flat != gfx);
        let inside = probe.names(&subfolder);
        if has_shared_index(&inside) || indexed_targets(&inside).contains(&gfx) {
            nested.push(gfx);
        }
    }
    as_set(targets.into_iter().chain(nested))
}

fn has_shared_index(names: &[String]) -> bool {
    names.iter().any(|name| name == "TensileLibrary.dat")
}

fn indexed_targets(names: &[String]) -> Vec<Gfx> {
    if has_shared_index(names) {
        return names
            .iter()
            .filter_map(|name| file_target(name.as_ref()))
            .collect();
    }
    let target_of = |name: &String| {
        let stem = name
            .trim_end_matches(".zlib")
            .strip_suffix(".dat")?
            .strip_prefix("TensileLibrary_")?;
        Gfx::parse(stem.trim_start_matches("lazy_").split("-xnack").next()?)
    };
    names.iter().filter_map(target_of).collect()
}
