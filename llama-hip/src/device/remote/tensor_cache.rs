//! The folder in which a server keeps large tensors, each named for its hash, within a bound.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ggml_hip_layout::files;

/// What was used this lately belongs to the model in hand. If that is larger than the bound, a part
/// of it that stays saves more than all of it passing through.
const IN_HAND: Duration = Duration::from_secs(600);
const ASIDE: &str = ".partial";

pub(super) struct TensorCache {
    pub(super) folder: PathBuf,
    pub(super) bound: u64,
}

impl TensorCache {
    /// Also drops what a crash left, and what a lower bound no longer allows.
    pub(super) fn open(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        for path in files::list(&self.folder) {
            if files::file_name(&path)
                .strip_suffix(ASIDE)
                .is_some_and(is_hash)
            {
                fs::remove_file(path)?;
            }
        }
        self.make_room(0, Duration::ZERO).map(drop)
    }

    pub(super) fn store(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if !self.make_room(bytes.len() as u64, IN_HAND)? {
            return Ok(());
        }
        let aside = self.folder.join(format!("{name}{ASIDE}"));
        let write = || {
            let mut file = File::create(&aside)?;
            file.write_all(bytes).and_then(|()| file.sync_data())?;
            drop(file);
            files::rename(&aside, &self.folder.join(name))
        };
        write().inspect_err(|_| drop(fs::remove_file(&aside)))
    }

    pub(super) fn mark_used(&self, name: &str) -> io::Result<()> {
        let file = File::options().write(true).open(self.folder.join(name))?;
        file.set_modified(SystemTime::now())
    }

    /// Removes the least recently used, of those older than `spared`, and says whether that was enough.
    fn make_room(&self, bytes: u64, spared: Duration) -> io::Result<bool> {
        let describe = |path: PathBuf| {
            let file = path
                .metadata()
                .ok()
                .filter(|_| is_hash(&files::file_name(&path)))?;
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
            fs::remove_file(path)?;
            total -= size;
        }
        Ok(total <= self.bound)
    }
}

fn is_hash(name: &str) -> bool {
    name.len() == 16 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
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
        let file = File::options()
            .write(true)
            .open(folder.path().join(name(number)));
        file.unwrap()
            .set_modified(SystemTime::now() - 2 * IN_HAND)
            .unwrap();
    }
    cache(25).mark_used(&name(1)).unwrap();
    cache(25).store(&name(4), &[0; 10]).unwrap();
    assert_eq!(kept(), [1, 4]);

    fs::write(folder.path().join(name(3) + ASIDE), [0]).unwrap();
    cache(0).open().unwrap();
    assert_eq!(
        files::list(folder.path()),
        [folder.path().join("notes.txt")]
    );
}
