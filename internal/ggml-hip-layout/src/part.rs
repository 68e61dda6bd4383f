//! The named parts of a folder of libraries. Staging, bundling and loading go by their roles.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{Entry, file_name, slashed};
use crate::kernels;
use crate::os::{CORE, Os, stem};

/// The folder of the manifest, below the top of a run-time folder or a bundle.
pub const BIN: &str = "bin";
/// The back end whose dependencies are ROCm's.
pub const HIP: &str = "hip";
/// The back end that needs only the display driver.
pub const VULKAN: &str = "vulkan";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// A file or a folder, from the manifest's folder and with `/`.
    pub path: String,
    #[serde(flatten)]
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "kebab-case")]
pub enum Role {
    /// Opened first, by every program.
    Core,
    /// One of the CPU back ends, of which the best is kept.
    Cpu,
    /// A back-end module, opened when the program looks for GPUs.
    Gpu { backend: String },
    /// A library that is opened for the part that imports it.
    Dependency,
    /// A folder that ROCm's BLAS libraries read.
    Kernels,
    /// A program or library that only the code that needs it opens.
    OnDemand,
    /// From a later release: copied, and never opened.
    #[serde(untagged)]
    Later { role: String },
}

impl Role {
    pub fn gpu(backend: &str) -> Self {
        Self::Gpu {
            backend: backend.into(),
        }
    }

    /// What a library's name says of it. `None` if this is no library's name.
    pub fn of_library(name: &str, os: Os) -> Option<Self> {
        let stem = stem(name)?;
        let is_ours = name.eq_ignore_ascii_case(&os.file_name(&stem));
        Some(match stem.strip_prefix("ggml-") {
            _ if !is_ours => Self::Dependency,
            _ if CORE.contains(&stem.as_str()) => Self::Core,
            Some(module) if module == "cpu" || module.starts_with("cpu-") => Self::Cpu,
            Some(backend) => Self::gpu(backend),
            None => Self::Dependency,
        })
    }
}

impl Part {
    /// The part at `place`, which is a path from the top of the folder.
    pub fn at(place: &Path, role: Role) -> Self {
        let path = match place.strip_prefix(BIN) {
            Ok(inside) => slashed(inside),
            Err(_) => format!("../{}", slashed(place)),
        };
        Self { path, role }
    }

    /// Its path from the top of the folder.
    pub fn place(&self) -> PathBuf {
        self.path
            .strip_prefix("../")
            .map_or_else(|| Path::new(BIN).join(&self.path), PathBuf::from)
    }

    /// Whether it lies below the top of the folder, so that a copy writes nowhere else.
    pub(crate) fn is_inside(&self) -> bool {
        let is_name = |step| matches!(step, Component::Normal(_));
        !matches!(&*self.path, "" | "../") && self.place().components().all(is_name)
    }
}

/// Adds to `parts` the kernels and libraries among `files` that it lacks.
pub fn list_the_rest(parts: &mut Vec<Part>, files: &[Entry]) {
    for Entry { to, .. } in files {
        if to.starts_with("licenses") || parts.iter().any(|part| to.starts_with(part.place())) {
            continue;
        }
        // One entry for all of its files: Windows limits the variable that carries the build record.
        if let Some(folder) = kernels::folder_of(to) {
            parts.push(Part::at(folder, Role::Kernels));
        } else if stem(&file_name(to)).is_some() {
            parts.push(Part::at(to, Role::Dependency));
        }
    }
}
