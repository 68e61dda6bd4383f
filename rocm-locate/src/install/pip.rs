//! What pip has installed of ROCm, and the commands that add to it.

use std::path::{Path, PathBuf};

use super::Install;
use crate::Version;
use crate::probe::{Probe, file_name};

pub(super) const WHEEL_INDEX: &str = "https://stable.repo.amd.com/rocm/whl-next/";
const NIGHTLY_INDEX: &str = "https://nightly.repo.amd.com/rocm/whl-next/";
/// Releases before ROCm 10 stay where they were first published.
const OLD_INDEX: &str = "https://repo.amd.com/rocm/whl-multi-arch/";
const OLD_NIGHTLY_INDEX: &str = "https://rocm.nightlies.amd.com/whl-multi-arch/";

pub(super) const INIT_WHEELS: &str = "`rocm-sdk init` in that Python environment";

/// Commands for the Python environment that holds an install's wheels.
pub(crate) struct Pip {
    index: &'static str,
    /// Without it, pip would mix in a newer release.
    pin: String,
}

impl Pip {
    pub fn of(probe: &Probe, install: &Install) -> Self {
        let wheels = install
            .root
            .parent()
            .map(|site| distributions(probe, site))
            .unwrap_or_default();
        let is_plain = |version: &String| {
            version
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".+".contains(c))
        };
        let version = core_version(&wheels).filter(is_plain);
        let is_nightly = version
            .as_ref()
            .is_some_and(|version| version.contains("a20"));
        let is_old = version
            .as_deref()
            .and_then(Version::parse)
            .is_some_and(|version| version.major() < 10);
        let index = match (is_old, is_nightly) {
            (false, false) => WHEEL_INDEX,
            (false, true) => NIGHTLY_INDEX,
            (true, false) => OLD_INDEX,
            (true, true) => OLD_NIGHTLY_INDEX,
        };
        Self {
            index,
            pin: version
                .map(|version| format!("=={version}"))
                .unwrap_or_default(),
        }
    }

    pub fn install(&self, extras: &str) -> String {
        self.command("", extras)
    }

    pub fn install_again(&self, extras: &str) -> String {
        self.command("--force-reinstall ", extras)
    }

    fn command(&self, flags: &str, extras: &str) -> String {
        let Self { index, pin } = self;
        format!(
            "run `pip install {flags}--index-url {index} \"rocm[{extras}]{pin}\"` (or the index that the other wheels came from), then {INIT_WHEELS}"
        )
    }
}

/// The name and version of each ROCm wheel, sorted, which puts the core first.
pub(super) fn distributions(probe: &Probe, site: &Path) -> Vec<(String, String)> {
    let split = |path: PathBuf| {
        let folder = file_name(&path);
        let (name, version) = folder.strip_suffix(".dist-info")?.split_once('-')?;
        Some((name.replace('_', "-"), version.to_owned()))
    };
    let mut all: Vec<_> = probe
        .find(site, "rocm_sdk_*.dist-info")
        .into_iter()
        .filter_map(split)
        .collect();
    all.sort();
    all
}

pub(super) fn core_version(distributions: &[(String, String)]) -> Option<String> {
    distributions
        .iter()
        .find(|(name, _)| name.starts_with("rocm-sdk-core"))
        .map(|(_, version)| version.clone())
}
