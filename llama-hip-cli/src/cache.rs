//! The native builds in the per-user cache. Models are no concern of this command.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use anyhow::Result;
use ggml_hip_layout::{cache, files, usage};
use indicatif::HumanBytes;
use llama_hip::Diagnostic;
use serde::Serialize;

use crate::output;

const DAY: u64 = 24 * 60 * 60;
/// Where a folder goes in one step, so that nobody finds half of it.
const BIN: &str = "pruned";

/// List the native builds in the cache, or remove the unused ones.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Print JSON.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Remove the builds that nothing has used lately, and list them. One in use always stays.
    Prune {
        /// How long a build must have been unused.
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
    },
}

#[derive(Debug, Serialize)]
struct Entry {
    area: &'static str,
    name: String,
    #[serde(serialize_with = "lossily")]
    path: PathBuf,
    bytes: u64,
    /// In seconds since 1970.
    last_used: u64,
    in_use: bool,
}

pub fn run(args: Args) -> Result<()> {
    let root = cache::root(|name| env::var_os(name), env::home_dir().as_deref());
    let root = root.ok_or_else(|| {
        Diagnostic::new(
            "there is no home folder to hold the cache",
            "set LLAMA_HIP_CACHE to the cache's folder",
        )
    })?;
    let (entries, outcome) = match args.action {
        None => (list(&root), "in"),
        Some(Action::Prune { older_than }) => (prune(&root, older_than)?, "removed from"),
    };
    if args.json {
        return output::json(&serde_json::json!({ "entries": entries }));
    }
    let mut text = String::from_iter(entries.iter().map(Entry::line));
    let total = HumanBytes(entries.iter().map(|entry| entry.bytes).sum());
    text += &format!("{total} {outcome} {}\n", root.display());
    output::write(text)
}

fn list(root: &Path) -> Vec<Entry> {
    let in_area = |area| {
        let folders = files::list(&root.join(area)).into_iter();
        (folders.filter(|path| path.is_dir())).map(move |path| Entry::read(area, path))
    };
    usage::AREAS.into_iter().flat_map(in_area).collect()
}

fn prune(root: &Path, days: u32) -> Result<Vec<Entry>> {
    let limit = Duration::from_secs(u64::from(days) * DAY);
    let bin = root.join(BIN);
    let (mut removed, mut needed) = (Vec::new(), BTreeSet::new());
    for entry in list(root) {
        let is_needed = entry.area == "lib" && needed.contains(&entry.name);
        let is_gone =
            !is_needed && discard(&entry.path, limit, &bin).map_err(cannot_remove(&entry.path))?;
        if is_gone {
            removed.push(entry);
        } else if let Ok(origins) = fs::read_to_string(entry.path.join(usage::MADE_FROM)) {
            // They take no room of their own, and the program's next build would compile them again.
            needed.extend(origins.lines().map(str::to_owned));
        }
    }
    if bin.exists() {
        fs::remove_dir_all(&bin).map_err(cannot_remove(&bin))?;
    }
    Ok(removed)
}

/// Moves `folder` into `bin`, if nothing holds it or has within `limit`.
fn discard(folder: &Path, limit: Duration, bin: &Path) -> io::Result<bool> {
    let claim = usage::claim(folder)?;
    if claim.is_none() || usage::last_use(folder).elapsed().unwrap_or_default() < limit {
        return Ok(false);
    }
    fs::create_dir_all(bin)?;
    files::rename(folder, &tempfile::tempdir_in(bin)?.keep().join("folder"))?;
    Ok(true)
}

fn cannot_remove(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| {
        Diagnostic::new(
            format!("cannot remove {}: {error}", path.display()),
            "close the programs that use it, or run this as the cache's owner",
        )
    }
}

impl Entry {
    fn read(area: &'static str, path: PathBuf) -> Self {
        let files = files::tree(&path, Path::new(""));
        let sizes = files
            .iter()
            .flat_map(|file| fs::symlink_metadata(&file.from));
        let since_1970 = usage::last_use(&path).duration_since(SystemTime::UNIX_EPOCH);
        Self {
            area,
            name: files::file_name(&path),
            bytes: sizes.map(|file| file.len()).sum(),
            last_used: since_1970.unwrap_or_default().as_secs(),
            in_use: matches!(usage::claim(&path), Ok(None)),
            path,
        }
    }

    fn line(&self) -> String {
        let used = SystemTime::UNIX_EPOCH + Duration::from_secs(self.last_used);
        let when = match used.elapsed().unwrap_or_default().as_secs() / DAY {
            _ if self.in_use => "in use".to_owned(),
            0 => "used today".to_owned(),
            1 => "used yesterday".to_owned(),
            days => format!("used {days} days ago"),
        };
        let (name, size) = (
            format!("{}/{}", self.area, self.name),
            HumanBytes(self.bytes),
        );
        format!("{name:<32} {:>11}  {when}\n", size.to_string())
    }
}

fn lossily<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
