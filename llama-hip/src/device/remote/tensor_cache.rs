//! The folder in which a server keeps large tensors, each named for its hash, within a bound.
//!
//! A tensor is used only if it agrees with the length and CRC-32 in the file beside it, so one that a
//! crash or anything else has damaged is sent again. ggml's own hash takes ten times as long to check.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ggml_hip_layout::files;

/// What was used this lately belongs to the model in hand. If that is larger than the bound, a part
/// of it that stays saves more than all of it passing through.
const IN_HAND: Duration = Duration::from_secs(600);
const CHECKSUM: &str = "crc32";

pub(super) struct TensorCache {
    pub(super) folder: PathBuf,
    pub(super) bound: u64,
}

impl TensorCache {
    /// Also drops what a lower bound no longer allows.
    pub(super) fn open(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        self.make_room(0, Duration::ZERO).map(drop)
    }

    pub(super) fn store(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if !self.make_room(bytes.len() as u64, IN_HAND)? {
            return Ok(());
        }
        let path = self.folder.join(name);
        fs::write(&path, bytes)
            .and_then(|()| fs::write(path.with_extension(CHECKSUM), checksum(bytes)))
            .inspect_err(|_| drop(remove(&path)))
    }

    /// Whether `bytes` are what was stored as `name`. The entry then counts as used, and else it goes.
    pub(super) fn check(&self, name: &str, bytes: &[u8]) -> bool {
        let path = self.folder.join(name);
        let stored = fs::read_to_string(path.with_extension(CHECKSUM));
        let is_intact = stored.is_ok_and(|stored| stored == checksum(bytes));
        // A failure here only changes what is evicted first.
        let _ = match is_intact {
            true => set_used(&path, SystemTime::now()),
            false => remove(&path),
        };
        is_intact
    }

    /// Removes the least recently used, of those older than `spared`, and says whether that was enough.
    fn make_room(&self, bytes: u64, spared: Duration) -> io::Result<bool> {
        let describe = |path: PathBuf| {
            let file = path
                .metadata()
                .ok()
                .filter(|_| is_tensor(&files::file_name(&path)))?;
            Some((file.modified().ok()?, file.len(), path))
        };
        let mut tensors: Vec<_> =
            (files::list(&self.folder).into_iter().filter_map(describe)).collect();
        tensors.sort();
        let mut total = bytes + tensors.iter().map(|(_, size, _)| size).sum::<u64>();
        for (used, size, path) in tensors {
            if total <= self.bound || used.elapsed().unwrap_or_default() < spared {
                break;
            }
            remove(&path)?;
            total -= size;
        }
        Ok(total <= self.bound)
    }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{} {:08x}\n", bytes.len(), crc32fast::hash(bytes))
}

fn set_used(path: &Path, time: SystemTime) -> io::Result<()> {
    File::options().write(true).open(path)?.set_modified(time)
}

fn remove(tensor: &Path) -> io::Result<()> {
    let _ = fs::remove_file(tensor.with_extension(CHECKSUM));
    fs::remove_file(tensor)
}

/// The first release could leave a `.partial` one.
fn is_tensor(name: &str) -> bool {
    let hash = name.strip_suffix(".partial").unwrap_or(name);
    hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn the_oldest_give_way_but_not_the_model_in_hand_nor_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let cache = |bound| TensorCache {
        folder: folder.path().into(),
        bound,
    };
    let name = |number: u8| format!("{number:016x}");
    let kept =
        || Vec::from_iter((1..=4).filter(|&number| folder.path().join(name(number)).exists()));
    fs::write(folder.path().join("notes.txt"), [0; 99]).unwrap();
    (1..=3).for_each(|number| cache(25).store(&name(number), &[0; 10]).unwrap());
    assert_eq!(kept(), [1, 2]);

    for number in [1, 2] {
        let path = folder.path().join(name(number));
        set_used(&path, SystemTime::now() - 2 * IN_HAND).unwrap();
    }
    assert!(cache(25).check(&name(1), &[0; 10]));
    cache(25).store(&name(4), &[0; 10]).unwrap();
    assert_eq!(kept(), [1, 4]);

    fs::write(folder.path().join(name(3) + ".partial"), [0]).unwrap();
    cache(0).open().unwrap();
    assert_eq!(
        files::list(folder.path()),
        [folder.path().join("notes.txt")]
    );
}

#[test]
fn an_entry_that_is_cut_changed_or_without_its_checksum_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let cache = TensorCache {
        folder: folder.path().into(),
        bound: 100,
    };
    let name = "0123456789abcdef";
    for read in [&b"weight"[..], b"weighty", b"weights!"] {
        cache.store(name, b"weights").unwrap();
        assert!(cache.check(name, b"weights") && !cache.check(name, read));
        assert!(files::list(folder.path()).is_empty());
    }
    fs::write(folder.path().join(name), "weights").unwrap();
    assert!(!cache.check(name, b"weights"));
}
