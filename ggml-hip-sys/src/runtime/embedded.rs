//! The libraries that a program carries, and the folder that they are loaded from.
//!
//! That is the build's own folder while it is intact, else a copy in the user's cache, else one in
//! the temporary folder. None is used if another user can write to it.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use ggml_hip_layout::pack::{self, Pack};
use ggml_hip_layout::part::BIN;
use ggml_hip_layout::{Diagnostic, cache, unpack, usage};

use super::error::{LoadError, LoadErrorKind};
use super::private;

/// Empty in a program that carries none.
pub(super) static PACKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libraries.pack"));

/// A folder of libraries.
#[derive(Debug)]
pub(crate) struct Folder {
    pub dir: PathBuf,
    /// Modules and the helper are opened late, so a folder in the cache must not be pruned.
    _held: Option<File>,
}

impl Folder {
    pub fn hold(dir: PathBuf) -> Self {
        let held = run_time_folder(&dir).and_then(|root| usage::hold(root).ok());
        Self { dir, _held: held }
    }
}

/// The folder above `dir`, if a build made that in its cache.
fn run_time_folder(dir: &Path) -> Option<&Path> {
    (dir.parent()).filter(|root| root.join(usage::MADE_FROM).is_file())
}

/// The folders that may hold a copy, in order.
pub(super) fn caches() -> Vec<PathBuf> {
    let cache = cache::root(|name| env::var_os(name), env::home_dir().as_deref());
    let caches = cache.into_iter().chain([private::temp_folder()]);
    // A relative one would start at the working directory.
    caches.filter(|cache| cache.is_absolute()).collect()
}

/// A folder with the files of `packs`, which are unpacked into one of `caches` if none has them.
pub(super) fn provide(
    packs: &[u8],
    built_in: Option<&Path>,
    caches: &[PathBuf],
) -> Result<Folder, LoadError> {
    let packs = Pack::parse_all(packs).map_err(explain)?;
    let files = packs.iter().flat_map(|pack| &pack.files);
    let hashes = String::from_iter(files.map(|file| format!("{} {}\n", file.sha256, file.name)));
    let name = format!("embedded-{}", &pack::sha256(hashes.as_bytes())[..16]);

    let as_built = || {
        // A folder that the user named is not ours to leave a stamp in.
        let dir = built_in.filter(|dir| run_time_folder(dir).is_some())?;
        let folder = Folder::hold(private::check(dir).ok()?);
        is_usable(&folder.dir, &packs).then_some(folder)
    };
    let unpacked_before = |cache: &PathBuf| {
        let root = private::check(cache).ok()?.join(usage::RUN).join(&name);
        let held = root.is_dir().then(|| usage::hold(&root))?.ok();
        let dir = private::check(&root.join(BIN)).ok()?;
        is_usable(&dir, &packs).then_some(Folder { dir, _held: held })
    };
    if let Some(folder) = as_built().or_else(|| caches.iter().find_map(unpacked_before)) {
        return Ok(folder);
    }

    let mut refusals = String::new();
    for cache in caches {
        match unpack_into(cache, &name, &packs) {
            Ok(folder) => return Ok(folder),
            Err(pack::Error::Unwritable(why)) => refusals += &format!("\n  - {}", why.cause),
            Err(damaged) => return Err(explain(damaged)),
        }
    }
    let size: u64 = (packs.iter().flat_map(|pack| &pack.files))
        .fold(0, |sum, file| sum.saturating_add(file.size));
    Err(LoadError::new(
        LoadErrorKind::Unpacking,
        format!("there is no folder to unpack this program's libraries into:{refusals}"),
        format!(
            "set {} to a folder that has {} MB free, lets programs run, and that {}",
            cache::VARIABLE,
            size.div_ceil(1_000_000),
            private::RULE
        ),
    ))
}

fn is_usable(dir: &Path, packs: &[Pack<'_>]) -> bool {
    private::check_runnable(dir).is_ok()
        && check_files(dir, packs).is_ok()
        && unpack::is_intact(dir, packs)
}

/// Of those that exist.
fn check_files(dir: &Path, packs: &[Pack<'_>]) -> Result<(), Diagnostic> {
    let files = packs.iter().flat_map(|pack| &pack.files);
    (files.map(|file| dir.join(&file.name)))
        .filter(|path| path.exists())
        .try_for_each(|path| private::check(&path).map(drop))
}

fn unpack_into(cache: &Path, name: &str, packs: &[Pack<'_>]) -> Result<Folder, pack::Error> {
    let prepare = || {
        let root = private::create(cache)?.join(usage::RUN).join(name);
        let held = usage::hold(&root).ok();
        let dir = private::create(&root.join(BIN))?;
        private::check_runnable(&dir)?;
        check_files(&dir, packs)?;
        Ok(Folder { dir, _held: held })
    };
    let folder = prepare().map_err(pack::Error::Unwritable)?;
    unpack::restore(&folder.dir, packs)?;
    Ok(folder)
}

fn explain(error: pack::Error) -> LoadError {
    match error {
        pack::Error::Damaged(how) => LoadError::new(
            LoadErrorKind::Unloadable,
            format!("the libraries inside this program are damaged: {how}"),
            "download, install or build the program again",
        ),
        pack::Error::Unwritable(why) => LoadError::unloadable(why),
    }
}
