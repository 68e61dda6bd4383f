//! Where installs are looked for. The order breaks ties in the ranking:
//!
//! 1. `ROCM_PATH`, then `HIP_PATH`;
//! 2. `VIRTUAL_ENV`, `CONDA_PREFIX`, then a `.venv` in or above the working or build folder;
//! 3. `HIP_PATH` where an installer set it, `PATH`, `CMAKE_PREFIX_PATH`, then pkg-config's files;
//! 4. the standard locations, newest first.

use std::path::{Path, PathBuf};

use super::{Install, Origin, layout, wheels};
use crate::probe::{Probe, file_name};
use crate::problem::unset;
use crate::{Problem, ProblemKind};

/// What users put after a root, as in `HIP_PATH=C:\ROCm\bin` or the old `/opt/rocm/hip`.
const BELOW_ROOT: [&str; 8] = [
    "bin", "scripts", "lib", "lib64", "llvm", "hip", "cmake", "include",
];
const PKG_CONFIG_DIRS: [&str; 4] = [
    "usr/local/lib/pkgconfig",
    "usr/local/share/pkgconfig",
    "usr/lib/pkgconfig",
    "usr/share/pkgconfig",
];
const PKG_CONFIG_PREFIXES: [&str; 5] = ["hip", "amdhip", "rocm", "rocblas", "libhsakmt"];

pub(crate) struct Search {
    /// In the order of search.
    pub installs: Vec<Install>,
    /// Set if the variable that decides the install leads to none.
    pub bad_path: Option<Problem>,
}

pub(crate) fn search(probe: &Probe) -> Search {
    let mut search = Search {
        installs: Vec::new(),
        bad_path: None,
    };
    let mut visited = Vec::new();
    for (path, origin) in candidates(probe) {
        if visited.contains(&path) {
            continue;
        }
        let places = resolve(probe, &path);
        if let ([], Origin::Named(variable)) = (&places[..], &origin) {
            search.bad_path = Some(bad_path(probe, variable, &path));
        }
        visited.push(path);
        for place in places {
            if search
                .installs
                .iter()
                .all(|known| known.root != place.root())
            {
                search.installs.push(match place {
                    Place::Tree(root) => layout::inspect_tree(probe, root, origin.clone()),
                    Place::Wheels(wheels) => wheels.inspect(probe, origin.clone()),
                });
            }
        }
    }
    search
}

enum Place {
    Tree(PathBuf),
    Wheels(wheels::Wheels),
}

impl Place {
    fn root(&self) -> &Path {
        match self {
            Self::Tree(root) => root,
            Self::Wheels(wheels) => &wheels.root,
        }
    }
}

fn candidates(probe: &Probe) -> Vec<(PathBuf, Origin)> {
    let mut all = Vec::new();
    let mut add = |paths: Vec<PathBuf>, origin: Origin| {
        all.extend(paths.into_iter().map(|path| (path, origin.clone())))
    };
    let from = |name: &str| Vec::from_iter(probe.path_var(name));
    let variable = |name: &str| Origin::Variable(name.to_owned());

    // The HIP SDK's installer and conda set HIP_PATH themselves. That is no choice of the user's.
    let sdk_variables: Vec<&String> = probe
        .host
        .variables
        .keys()
        .filter(|name| is_sdk_variable(name))
        .rev()
        .collect();
    let mut automatic = sdk_variables
        .iter()
        .map(|name| name.as_str())
        .chain(["CONDA_PREFIX"]);
    let hip_path_is_chosen =
        !from("HIP_PATH").is_empty() && !automatic.any(|name| from(name) == from("HIP_PATH"));
    if !from("ROCM_PATH").is_empty() {
        add(from("ROCM_PATH"), Origin::Named("ROCM_PATH".to_owned()));
    } else if hip_path_is_chosen {
        add(from("HIP_PATH"), Origin::Named("HIP_PATH".to_owned()));
    }
    add(from("VIRTUAL_ENV"), variable("VIRTUAL_ENV"));
    add(from("CONDA_PREFIX"), variable("CONDA_PREFIX"));
    add(project_venvs(probe), Origin::ProjectVenv);
    add(from("HIP_PATH"), variable("HIP_PATH"));
    add(on_path(probe), variable("PATH"));
    add(
        probe.path_list(probe.host.var("CMAKE_PREFIX_PATH")),
        variable("CMAKE_PREFIX_PATH"),
    );
    add(pkg_config_prefixes(probe), Origin::PkgConfig);
    add(standard_locations(probe), Origin::StandardLocation);
    for name in sdk_variables {
        add(from(name), variable(name));
    }
    all
}

/// `HIP_PATH_64` and its like.
fn is_sdk_variable(name: &str) -> bool {
    name.to_ascii_uppercase()
        .strip_prefix("HIP_PATH_")
        .is_some_and(|digits| digits.parse::<u32>().is_ok())
}

/// A dependency's build script runs in the registry, so the shell's `PWD` and `OUT_DIR` are its
/// only hints of where the project is.
fn project_venvs(probe: &Probe) -> Vec<PathBuf> {
    let hints = ["PWD", "OUT_DIR"]
        .into_iter()
        .filter_map(|name| probe.host.unwatched_var(name));
    let starts: Vec<PathBuf> = probe
        .host
        .working_dir
        .clone()
        .into_iter()
        .chain(hints.map(|dir| probe.path(dir)))
        .collect();
    let venv_in = |dir: &Path| {
        let venv = probe.first(dir, &[".venv"])?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&probe.metadata(dir)?) & 0o1002 == 0o1002 {
            probe.skip(
                &venv,
                "any user could have put it in this shared folder; activate it to use it",
            );
            return None;
        }
        Some(venv)
    };
    starts
        .iter()
        .flat_map(|start| start.ancestors())
        .filter_map(venv_in)
        .collect()
}

/// The folders on `PATH`, and those that a linked `hipcc` or `hipconfig` leads to.
fn on_path(probe: &Probe) -> Vec<PathBuf> {
    // These are on every PATH, so they show no preference.
    let system = ["/usr/bin", "/bin", "/usr/local/bin"].map(|dir| probe.path(dir));
    let with_link_targets = |dir: PathBuf| {
        let tools = ["hipconfig", "hipcc"].map(|tool| {
            probe
                .canonical(&probe.program(&dir, tool)?)?
                .parent()
                .map(Path::to_owned)
        });
        let may_hold_tools = matches!(file_name(&dir).as_str(), "bin" | "scripts");
        may_hold_tools
            .then_some(dir)
            .into_iter()
            .chain(tools.into_iter().flatten())
    };
    let dirs = probe.path_list(probe.host.unwatched_var("PATH"));
    dirs.into_iter()
        .flat_map(with_link_targets)
        .filter(|dir| !system.contains(dir))
        .collect()
}

/// The files are read directly: the `pkg-config` program may be absent, or for another target.
fn pkg_config_prefixes(probe: &Probe) -> Vec<PathBuf> {
    let mut dirs = probe.path_list(probe.host.var("PKG_CONFIG_PATH"));
    dirs.extend(PKG_CONFIG_DIRS.map(|dir| probe.path("/").join(dir)));
    let prefix_in = |dir: &Path, name: String| {
        if !name.ends_with(".pc")
            || !PKG_CONFIG_PREFIXES
                .iter()
                .any(|start| name.starts_with(start))
        {
            return None;
        }
        let text = probe.read(&dir.join(name))?;
        let prefix = text
            .lines()
            .find_map(|line| line.strip_prefix("prefix")?.trim_start().strip_prefix('='))?;
        let prefix = prefix.trim().replace("\\ ", " ");
        Some(
            prefix
                .strip_prefix("${pcfiledir}/")
                .map_or_else(|| probe.path(&prefix), |relative| dir.join(relative)),
        )
    };
    let mut prefixes = Vec::new();
    for dir in &dirs {
        let mut names = probe.names(dir).to_vec();
        names.sort();
        prefixes.extend(names.into_iter().filter_map(|name| prefix_in(dir, name)));
    }
    prefixes
}

fn standard_locations(probe: &Probe) -> Vec<PathBuf> {
    if probe.is_windows() {
        let mut sdks = probe.find(
            &probe.known_folder("ProgramFiles", r"C:\Program Files"),
            "AMD/ROCm/*",
        );
        sdks.push(probe.path(r"C:\TheRock\build"));
        return sdks;
    }
    let patterns = [
        "opt/rocm",
        "opt/rocm/core-*",
        "opt/rocm-*",
        "usr/local",
        "usr",
    ];
    patterns
        .iter()
        .flat_map(|pattern| probe.find(&probe.path("/"), pattern))
        .collect()
}

/// The installs that `path` is, holds or lies just inside.
fn resolve(probe: &Probe, path: &Path) -> Vec<Place> {
    let places = probe
        .canonical(path)
        .map(|dir| places_at(probe, &dir))
        .unwrap_or_default();
    let is_below_root = || {
        BELOW_ROOT.contains(&file_name(path).as_str())
            // Guides name `_rocm_sdk_devel` before `rocm-sdk init` has made it.
            || wheels::is_wheel_folder(path)
            || probe.metadata(path).is_some_and(|metadata| metadata.is_file())
    };
    match path.parent() {
        Some(parent) if places.is_empty() && is_below_root() => resolve(probe, parent),
        _ => places,
    }
}

/// A prefix such as a conda environment can hold both wheels and packages of its own.
fn places_at(probe: &Probe, dir: &Path) -> Vec<Place> {
    let parent = dir.parent().unwrap_or(dir);
    if wheels::is_wheel_folder(dir) {
        return Vec::from_iter(wheels::Wheels::find(probe, parent).map(Place::Wheels));
    }
    // The old `/opt/rocm/hip` has headers of its own, but is not a root.
    if file_name(dir) == "hip" && layout::holds_rocm(probe, parent) {
        return places_at(probe, parent);
    }
    let wheels = wheels::Wheels::find(probe, dir);
    // Beside wheels, `hipcc` is only their launcher.
    let is_root =
        layout::holds_rocm(probe, dir) || wheels.is_none() && layout::has_own_hipcc(probe, dir);
    let root = therock_core(probe, dir).or_else(|| is_root.then(|| dir.to_owned()));
    wheels
        .map(Place::Wheels)
        .into_iter()
        .chain(root.map(Place::Tree))
        .collect()
}

/// With TheRock's packages, `/opt/rocm` is a folder of links that lacks the version and the packs.
fn therock_core(probe: &Probe, dir: &Path) -> Option<PathBuf> {
    if probe.has(dir, ".info/version") {
        return None;
    }
    let cores = ["core", "core-*"]
        .into_iter()
        .flat_map(|pattern| probe.find(dir, pattern));
    cores
        .filter_map(|core| probe.canonical(&core))
        .find(|core| layout::holds_rocm(probe, core))
}

fn bad_path(probe: &Probe, variable: &str, path: &Path) -> Problem {
    let skipped = probe
        .skipped()
        .into_iter()
        .find(|skipped| skipped.path().starts_with(path));
    let state = match skipped {
        Some(skipped) => format!("cannot be read: {}", skipped.reason()),
        None if probe.exists(path) => {
            "holds no ROCm: it has no HIP headers, libraries or wheels".to_owned()
        }
        None => "does not exist".to_owned(),
    };
    Problem::error(
        ProblemKind::BadPath,
        format!("{variable} names {}, which {state}", path.display()),
        format!(
            "set {variable} to the root of a ROCm install or to a venv that holds one, or {}",
            unset(probe.host.os, variable)
        ),
    )
}
