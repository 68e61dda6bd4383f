//! What a folder of native libraries holds. The build script writes it, and the loader reads it.

use std::fmt;
use std::path::PathBuf;

use rocm_locate::Gfx;
use serde::{Deserialize, Serialize};

use crate::part::{Part, Role};

/// Lies beside the libraries.
pub const FILE_NAME: &str = "llama-hip.json";
/// Raise this when an older release would misread the file. Added fields need no new number.
const FORMAT: u32 = 1;

/// Describes one build of the native libraries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    id: String,
    #[doc(hidden)]
    #[serde(flatten)]
    pub build: Build,
    #[doc(hidden)]
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub llama_cpp: String,
    /// Rust's target triple.
    pub target: String,
    pub cpu: Cpu,
    pub hip: Hip,
    pub flags: Vec<String>,
    pub compilers: Vec<String>,
}

/// The processors that a build runs on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cpu {
    /// One back end, for processors with all of these features.
    Native {
        /// Rust's names for them, such as `avx2` or `dotprod`.
        features: Vec<String>,
    },
    /// A back end for each generation of processor, chosen at run time.
    Portable,
    /// The folder has no manifest.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Hip {
    Built {
        #[serde(with = "by_name")]
        targets: Vec<Gfx>,
        rocm: Rocm,
        blas: Option<Blas>,
    },
    Absent {
        reason: String,
        fix: String,
    },
    /// There is a module, but no manifest.
    Unknown,
}

/// What a HIP module multiplies unquantised matrices with, and why. It displays as both.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blas {
    kind: BlasKind,
    reason: String,
}

/// A BLAS that a HIP module can be built with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BlasKind {
    /// ROCm's hipBLAS and rocBLAS, which serve only the GPUs that they have kernels for.
    Rocblas,
    /// llama-hip's own, which is inside the module and serves all of its targets.
    Builtin,
}

impl Blas {
    #[doc(hidden)]
    pub fn new(kind: BlasKind, reason: String) -> Self {
        Self { kind, reason }
    }

    /// Which one it is.
    pub fn kind(&self) -> BlasKind {
        self.kind
    }

    /// Why the build chose it.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Blas {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kind {
            BlasKind::Rocblas => "rocBLAS",
            BlasKind::Builtin => "the built-in BLAS",
        };
        write!(formatter, "{name} ({})", self.reason)
    }
}

/// The install that the HIP module was built against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rocm {
    pub root: PathBuf,
    pub version: Option<String>,
    /// Where its libraries are to be loaded from. A relative path starts at the manifest's folder.
    pub library_dirs: Vec<PathBuf>,
}

impl Manifest {
    #[doc(hidden)]
    pub fn new(id: String, build: Build, parts: Vec<Part>) -> Self {
        Self {
            format: FORMAT,
            id,
            build,
            parts,
        }
    }

    #[doc(hidden)]
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        match serde_json::from_slice(json).map_err(|error| error.to_string())? {
            Versioned { format: FORMAT } => {
                let manifest: Self =
                    serde_json::from_slice(json).map_err(|error| error.to_string())?;
                match manifest.parts.iter().find(|part| !part.is_inside()) {
                    Some(part) => Err(format!("its part `{}` lies outside its folder", part.path)),
                    None => Ok(manifest),
                }
            }
            Versioned { format } => Err(format!(
                "it has format {format}, and this release reads format {FORMAT}"
            )),
        }
    }

    /// The targets and the install of the HIP module, where they are known.
    #[doc(hidden)]
    pub fn hip(&self) -> Option<(&[Gfx], &Rocm)> {
        match &self.build.hip {
            Hip::Built { targets, rocm, .. } => Some((targets, rocm)),
            Hip::Absent { .. } | Hip::Unknown => None,
        }
    }

    /// Whether the build made the module of a back end, such as `hip` or `vulkan`.
    pub fn has_module(&self, backend: &str) -> bool {
        (self.parts.iter()).any(|part| part.role == Role::gpu(backend))
    }

    /// Tells this build from others. A bundle keeps the id of the build that it was made from.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The version of llama.cpp, and its commit if that is known.
    pub fn llama_cpp(&self) -> &str {
        &self.build.llama_cpp
    }

    /// The processors that the CPU back end runs on.
    pub fn cpu(&self) -> &Cpu {
        &self.build.cpu
    }

    /// The GPUs that the HIP module has code for: none if there is no module, and `None` if the
    /// folder has a module but no manifest.
    pub fn hip_targets(&self) -> Option<&[Gfx]> {
        match &self.build.hip {
            Hip::Built { targets, .. } => Some(targets),
            Hip::Absent { .. } => Some(&[]),
            Hip::Unknown => None,
        }
    }

    /// The version of ROCm that the HIP module was built against.
    pub fn rocm_version(&self) -> Option<&str> {
        self.hip()?.1.version.as_deref()
    }

    /// The HIP module's BLAS, if there is a module and its manifest says.
    pub fn blas(&self) -> Option<&Blas> {
        match &self.build.hip {
            Hip::Built { blas, .. } => blas.as_ref(),
            Hip::Absent { .. } | Hip::Unknown => None,
        }
    }

    /// Why there is no HIP module.
    pub fn no_hip_reason(&self) -> Option<&str> {
        match &self.build.hip {
            Hip::Absent { reason, .. } => Some(reason),
            Hip::Built { .. } | Hip::Unknown => None,
        }
    }

    /// How to get a HIP module, where there is none.
    pub fn no_hip_fix(&self) -> Option<&str> {
        match &self.build.hip {
            Hip::Absent { fix, .. } => Some(fix),
            Hip::Built { .. } | Hip::Unknown => None,
        }
    }
}

mod by_name {
    use rocm_locate::Gfx;
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(targets: &[Gfx], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(targets.iter().map(Gfx::as_str))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Gfx>, D::Error> {
        let names = Vec::<String>::deserialize(deserializer)?;
        names
            .iter()
            .map(|name| {
                name.parse()
                    .map_err(|_| D::Error::custom(format!("{name} is no target")))
            })
            .collect()
    }
}
