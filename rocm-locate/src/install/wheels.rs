//! TheRock's Python wheels: several folders in site-packages that make one install.

use std::path::{Path, PathBuf};

use super::pip::{INIT_WHEELS, Pip, core_version, distributions};
use super::{Install, InstallKind, Origin, advice, completeness, layout};
use crate::probe::{Probe, file_name};
use crate::problem::list;
use crate::{Gfx, Problem, ProblemKind, Version, kernels};

const SITE_PACKAGES: [&str; 6] = [
    "",
    "Lib/site-packages",
    "lib/python*/site-packages",
    "lib64/python*/site-packages",
    "lib/python*/dist-packages",
    "site-packages",
];

pub(super) struct Wheels {
    /// The merged SDK if it exists, else the first wheel that does.
    pub root: PathBuf,
    site: PathBuf,
    devel: Option<PathBuf>,
    core: Option<PathBuf>,
    libraries: Vec<PathBuf>,
}

pub(super) fn is_wheel_folder(path: &Path) -> bool {
    file_name(path)
        .trim_start_matches('_')
        .starts_with("rocm_sdk")
}

impl Wheels {
    /// The wheels in a venv, a Python prefix or a site-packages folder.
    pub fn find(probe: &Probe, dir: &Path) -> Option<Self> {
        let mut sites = SITE_PACKAGES
            .iter()
            .flat_map(|pattern| probe.find(dir, pattern));
        let site = probe.canonical(&sites.find(|site| probe.has(site, "_rocm_sdk_*"))?)?;
        let devel = probe.first(&site, &["_rocm_sdk_devel*"]);
        let core = probe.first(&site, &["_rocm_sdk_core*"]);
        let libraries = probe.find(&site, "_rocm_sdk_libraries*");
        let root = devel.iter().chain(&core).chain(&libraries).next()?.clone();
        Some(Self {
            root,
            site,
            devel,
            core,
            libraries,
        })
    }

    pub fn inspect(self, probe: &Probe, origin: Origin) -> Install {
        let installed: Vec<Gfx> = self
            .libraries
            .iter()
            .flat_map(|wheel| kernel_targets(probe, wheel))
            .collect();
        let merged = self
            .devel
            .as_ref()
            .map(|devel| kernel_targets(probe, devel))
            .unwrap_or_default();
        // rocBLAS finds its kernels from where it was loaded, so the copy that has them goes first.
        let mut prefixes: Vec<PathBuf> = self
            .devel
            .iter()
            .chain(&self.core)
            .chain(&self.libraries)
            .cloned()
            .collect();
        if self.devel.is_some() && merged.is_empty() && !installed.is_empty() {
            prefixes.rotate_left(1);
        }
        let mut install = layout::find_parts(
            probe,
            InstallKind::TheRockWheels,
            self.root.clone(),
            prefixes,
            origin,
        );
        let versions = distributions(probe, &self.site);
        install.rocm_version = install
            .rocm_version
            .or_else(|| Version::parse(&core_version(&versions)?));

        let pip = Pip::of(probe, &install);
        if let Some(problem) = self.expansion(probe, &pip) {
            install.problems.push(problem);
        } else {
            install
                .problems
                .extend(completeness::missing_parts(probe, &install));
            let unmerged: Vec<&Gfx> = installed
                .iter()
                .filter(|gfx| !merged.contains(gfx))
                .collect();
            if !unmerged.is_empty() {
                let message = format!(
                    "the kernels for {} were installed after {} was made, and are not in it",
                    list(unmerged),
                    self.root.display()
                );
                install.problems.push(Problem::warning(
                    ProblemKind::WheelsNotExpanded,
                    message,
                    format!("run {}", INIT_WHEELS),
                ));
            }
        }
        install.problems.extend(self.mixed_versions(&versions));
        install
    }

    /// Deleting the archive is the last step of `rocm-sdk init`.
    fn expansion(&self, probe: &Probe, pip: &Pip) -> Option<Problem> {
        let has_archive = probe.has(&self.site, "rocm_sdk_devel*/_devel.tar*");
        let site = self.site.display();
        let (kind, message, fix) = match &self.devel {
            Some(devel) if !has_archive && probe.has(devel, "__init__.py") => return None,
            Some(_) if has_archive => (
                ProblemKind::WheelsNotExpanded,
                format!(
                    "the ROCm development wheel in {site} is only partly expanded: its unpacking was interrupted"
                ),
                format!("delete {}, then run {}", self.root.display(), INIT_WHEELS),
            ),
            Some(_) => (
                ProblemKind::WheelsNotExpanded,
                format!(
                    "the ROCm development wheel in {site} is only partly expanded, and its archive is gone"
                ),
                format!(
                    "delete {}, then {}",
                    self.root.display(),
                    pip.install_again("devel")
                ),
            ),
            None if has_archive => (
                ProblemKind::WheelsNotExpanded,
                format!("the ROCm development wheel in {site} is not expanded yet"),
                format!("run {}", INIT_WHEELS),
            ),
            None => (
                ProblemKind::MissingComponent,
                format!(
                    "the ROCm wheels in {site} are the runtime alone: a build also needs the devel wheel"
                ),
                pip.install("libraries,devel"),
            ),
        };
        Some(Problem::error(kind, message, fix))
    }

    fn mixed_versions(&self, versions: &[(String, String)]) -> Option<Problem> {
        let (first_name, first) = versions.first()?;
        let others: Vec<_> = versions
            .iter()
            .filter(|(_, version)| version != first)
            .map(|(name, version)| format!("{name} is {version}"))
            .collect();
        (!others.is_empty()).then(|| {
            let message = format!("wheels of different ROCm releases are mixed in {}: {first_name} is {first}, but {}", self.site.display(), list(others));
            Problem::warning(ProblemKind::MixedReleases, message, advice::reinstall(InstallKind::TheRockWheels))
        })
    }
}

fn kernel_targets(probe: &Probe, wheel: &Path) -> Vec<Gfx> {
    let dir = probe.first(wheel, &["lib/rocblas/library", "bin/rocblas/library"]);
    dir.map(|dir| kernels::targets_in(probe, &dir))
        .unwrap_or_default()
}
