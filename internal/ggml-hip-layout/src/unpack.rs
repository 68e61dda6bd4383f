//! Keeps a folder equal to what some packs hold.
//!
//! Hashing every file at every start would take longer than loading them. So, as in git's index,
//! their sizes and times are noted once they have matched, and they are hashed again when those change.

use std::fs::{self, File, Metadata};
use std::io::Write;
use std::path::Path;
use std::thread;

use crate::error::cannot_write;
use crate::files;
use crate::pack::{self, Error, Pack, Packed};

/// Holds what [`stamp`] gave when the files last matched their hashes.
const STAMP: &str = ".checked";

/// Whether `dir` holds every file of `packs`.
pub fn is_intact(dir: &Path, packs: &[Pack<'_>]) -> bool {
    let Some(stamp) = stamp(dir, packs) else {
        return false;
    };
    if fs::read_to_string(dir.join(STAMP)).is_ok_and(|noted| noted == stamp) {
        return true;
    }
    let is_intact = all_files(packs).all(|file| matches(dir, file));
    if is_intact {
        note(dir, &stamp);
    }
    is_intact
}

/// Writes the files that `dir` lacks, or has damaged. Callers take turns, and each file appears whole,
/// so programs may start from the folder meanwhile.
pub fn restore(dir: &Path, packs: &[Pack<'_>]) -> Result<(), Error> {
    if is_intact(dir, packs) {
        return Ok(());
    }
    let lock = fs::create_dir_all(dir).and_then(|()| File::create(dir.join(".lock")));
    let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.map_err(cannot_write(dir)).map_err(Error::Unwritable)?;
    if is_intact(dir, packs) {
        return Ok(());
    }

    let was_empty = !all_files(packs).any(|file| dir.join(&file.name).exists());
    let results: Vec<_> = thread::scope(|scope| {
        let start = |pack| thread::Builder::new().spawn_scoped(scope, move || mend(dir, pack));
        let threads = Vec::from_iter(packs.iter().map(|pack| (pack, start(pack))));
        let finish = |(pack, thread): (_, std::io::Result<thread::ScopedJoinHandle<'_, _>>)| {
            let panicked = |_| Err(Error::Damaged("it cannot be decompressed".into()));
            match thread {
                Ok(thread) => thread.join().unwrap_or_else(panicked),
                Err(_) => mend(dir, pack),
            }
        };
        threads.into_iter().map(finish).collect()
    });
    let result = results.into_iter().collect::<Result<(), _>>();
    match (&result, stamp(dir, packs)) {
        (Ok(()), Some(stamp)) => note(dir, &stamp),
        // Nothing runs from them, and the disk may be full.
        (Err(_), _) if was_empty => {
            all_files(packs).for_each(|file| drop(fs::remove_file(dir.join(&file.name))));
        }
        _ => {}
    }
    result
}

fn mend(dir: &Path, pack: &Pack<'_>) -> Result<(), Error> {
    let wanted = Vec::from_iter(pack.files.iter().filter(|file| !matches(dir, file)));
    if wanted.is_empty() {
        return Ok(());
    }
    pack.for_each(|file, content| {
        if !wanted.contains(&file) {
            return Ok(());
        }
        files::replace(&dir.join(&file.name), |aside| {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(
                &mut options,
                if file.is_executable { 0o755 } else { 0o644 },
            );
            let mut copy = options.write(true).create_new(true).open(aside)?;
            copy.write_all(content)?;
            // Or the stamp could outlast the content, when the power fails.
            copy.sync_all()?;
            drop(copy);
            // Any later write then changes the date, however coarse the clock.
            files::backdate(aside)
        })
    })
}

fn all_files<'a>(packs: &'a [Pack<'_>]) -> impl Iterator<Item = &'a Packed> {
    packs.iter().flat_map(|pack| &pack.files)
}

fn matches(dir: &Path, file: &Packed) -> bool {
    let has_hash = |content: Vec<u8>| pack::sha256(&content) == file.sha256;
    plausible(dir, file).is_some() && fs::read(dir.join(&file.name)).is_ok_and(has_hash)
}

/// `None` if the file is wrong without being read.
fn plausible(dir: &Path, file: &Packed) -> Option<Metadata> {
    let found = fs::symlink_metadata(dir.join(&file.name)).ok()?;
    let can_run = !file.is_executable || cfg!(not(unix)) || pack::is_executable(&found);
    (found.is_file() && found.len() == file.size && can_run).then_some(found)
}

fn stamp(dir: &Path, packs: &[Pack<'_>]) -> Option<String> {
    let line = |file: &Packed| {
        let found = plausible(dir, file)?;
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            (found.ino(), found.ctime(), found.ctime_nsec())
        };
        #[cfg(not(unix))]
        let identity = found.created().ok();
        let modified = found.modified().ok()?;
        Some(format!("{} {modified:?} {identity:?}\n", file.sha256))
    };
    all_files(packs).map(line).collect()
}

/// A stamp that is absent or torn only has the files hashed again.
fn note(dir: &Path, stamp: &str) {
    let _ = fs::write(dir.join(STAMP), stamp);
}
