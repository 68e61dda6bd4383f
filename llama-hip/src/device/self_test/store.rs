//! The verdicts in the cache, a file for each. One that cannot be read or written is only found again.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use ggml_hip_layout::files;
use ggml_hip_layout::scratch::Scratch;
use serde::{Deserialize, Serialize};

use super::outcome::Outcome;

const FORMAT: u32 = 2;
/// A hang may have been another program's doing, so it is soon forgotten.
const LIFE_OF_A_HANG: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Kept {
    format: u32,
    outcome: Outcome,
}

pub(super) fn path(key: &str) -> Option<PathBuf> {
    let cache = ggml_hip_layout::cache::root(|name| env::var_os(name), env::home_dir().as_deref())?;
    Some(cache.join("verdicts").join(format!("{key}.json")))
}

pub(super) fn read(path: &Path, patience: Duration) -> Option<Outcome> {
    let Kept { format, outcome } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    if let Outcome::Failed {
        waited: Some(seconds),
        ..
    } = outcome
    {
        let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        if age > LIFE_OF_A_HANG || seconds < patience.as_secs() {
            return None;
        }
    }
    (format == FORMAT).then_some(outcome)
}

pub(super) fn write(path: &Path, outcome: Outcome) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let (aside, file) = Scratch::file(folder)?;
    let format = FORMAT;
    serde_json::to_writer(file, &Kept { format, outcome })?;
    files::rename(aside.path(), path)
}

#[test]
fn a_hang_is_forgotten_with_time_or_with_more_patience_and_another_format_is_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let (path, seconds) = (folder.path().join("new/verdict.json"), Duration::from_secs);
    let hang = Outcome::Failed {
        how: "it hung".into(),
        waited: Some(20),
    };
    write(&path, hang.clone()).unwrap();
    assert_eq!(read(&path, seconds(20)), Some(hang));
    assert_eq!(read(&path, seconds(21)), None);
    ggml_hip_layout::files::backdate(&path).unwrap();
    assert_eq!(read(&path, seconds(20)), None);

    for (text, expected) in [
        (
            r#"{"format":2,"outcome":{"passed":[]}}"#,
            Some(Outcome::Passed(Vec::new())),
        ),
        (r#"{"format":3,"outcome":{"passed":[]}}"#, None),
        (r#"{"format":2,"outc"#, None),
    ] {
        fs::write(&path, text).unwrap();
        assert_eq!(read(&path, seconds(20)), expected);
    }
}
