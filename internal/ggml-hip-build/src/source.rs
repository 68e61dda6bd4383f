//! Finds llama.cpp: `LLAMA_CPP_SRC`, else the vendored copy, else a download.
//!
//! Whichever it is, the build reads a copy in the cache. Its path is then the same for every
//! project, and nothing is ever written to the original.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ggml_hip_layout::pin;

use crate::cache::{self, Cache};
use crate::env::Env;
use crate::error::{Diagnostic, IoContext, Result};
use crate::tree::{self, Tree};
use crate::upstream::{self, USED};

/// The name of the tree in ggml-hip-sys.
pub const FOLDER: &str = "llama.cpp";
/// The hashes of the headers that the bindings were made from, relative to ggml-hip-sys.
pub const HEADER_HASHES: &str = "src/raw/headers.sha256";

#[derive(Debug)]
pub enum Source {
    /// From `copy` if that is the pinned tree, and else from a download.
    Pinned {
        copy: PathBuf,
    },
    Own(Tree),
}

impl Source {
    pub fn choose(env: &Env, crate_dir: &Path) -> Result<Self> {
        let Some(folder) = env.folder_setting("LLAMA_CPP_SRC")? else {
            return Ok(Self::pinned(crate_dir));
        };
        if !folder.join("include/llama.h").is_file() {
            return Err(Diagnostic::new(
                format!("LLAMA_CPP_SRC={} has no include/llama.h", folder.display()),
                "set it to the top folder of a llama.cpp tree, or unset it to use the pinned one",
            ));
        }
        check_headers(&folder, &crate_dir.join(HEADER_HASHES))?;
        Ok(match Tree::read(&folder, USED)? {
            tree if tree.digest() == pin::TREE_SHA256 => Self::Pinned { copy: folder },
            tree => Self::Own(tree),
        })
    }

    pub fn pinned(crate_dir: &Path) -> Self {
        Self::Pinned {
            copy: crate_dir.join(FOLDER),
        }
    }

    /// Stands for the tree's content in cache keys.
    pub fn digest(&self) -> String {
        match self {
            Self::Pinned { .. } => pin::TREE_SHA256.to_owned(),
            Self::Own(tree) => tree.digest(),
        }
    }

    /// The name of the cache's copy. A user's tree keeps one, so that an edit builds incrementally.
    pub fn name(&self) -> String {
        match self {
            Self::Pinned { .. } => pin::TREE_SHA256[..16].to_owned(),
            Self::Own(tree) => format!("own-{}", cache::key(&[&tree.root().to_string_lossy()])),
        }
    }

    /// The version to record.
    pub fn version(&self) -> String {
        match self {
            Self::Pinned { .. } => format!("{} ({})", pin::VERSION, &pin::COMMIT[..10]),
            Self::Own(tree) => {
                let version = version_of(tree.root()).unwrap_or_else(|| "0.0.0".to_owned());
                format!("{version} (LLAMA_CPP_SRC, files {})", &tree.digest()[..10])
            }
        }
    }

    /// The paths whose change calls for a new build.
    pub fn watched(&self) -> Vec<PathBuf> {
        let root = match self {
            Self::Own(tree) => tree.root(),
            Self::Pinned { copy } => copy,
        };
        USED.iter()
            .map(|name| root.join(name))
            .filter(|path| path.exists())
            .collect()
    }

    /// A copy to take licence texts from, without the cost of verifying all of it.
    pub fn licensed_folder(&self, env: &Env, cache: &Cache) -> Result<PathBuf> {
        let own = match self {
            Self::Pinned { copy } => copy,
            Self::Own(tree) => tree.root(),
        };
        let mut folders = [cache.hold("src", &self.name()), own.to_owned()].into_iter();
        match folders.find(|folder| folder.join("LICENSE").is_file()) {
            Some(folder) => Ok(folder),
            None => Ok(self.provide(env, cache)?.folder),
        }
    }

    /// Creates or repairs the cache's copy.
    pub fn provide(&self, env: &Env, cache: &Cache) -> Result<Provided> {
        let lock = cache.lock(&format!("src-{}", self.name()), || {})?;
        let folder = cache.hold("src", &self.name());
        let cached = Tree::read(&folder, USED)?;
        match self {
            Self::Own(tree) => tree.mirror(&cached)?,
            Self::Pinned { .. } if cached.digest() == pin::TREE_SHA256 => {}
            Self::Pinned { copy } => {
                let scratch = cache.hold("build", "download");
                let tried = |why| {
                    vec![
                        "LLAMA_CPP_SRC: it is not set".into(),
                        format!("the copy in {}: {why}", copy.display()),
                    ]
                };
                let tree = upstream::verified(copy)
                    .or_else(|why| upstream::download(env, &scratch, tried(why)))?;
                tree.mirror(&cached)?;
                tree::remove(&scratch)?;
            }
        }
        let _lock = matches!(self, Self::Own(_)).then_some(lock);
        Ok(Provided { folder, _lock })
    }
}

/// The cache's copy of a tree. One that can change stays locked while it is in use.
#[derive(Debug)]
pub struct Provided {
    pub folder: PathBuf,
    _lock: Option<File>,
}

/// The version that a tree's CMake project states.
pub fn version_of(folder: &Path) -> Option<String> {
    let project = fs::read_to_string(folder.join("CMakeLists.txt")).ok()?;
    let number = |part| {
        let (_, rest) = project.split_once(&format!("set(LLAMA_VERSION_{part} "))?;
        Some(rest.split_once(')')?.0.trim())
    };
    Some([number("MAJOR")?, number("MINOR")?, number("PATCH")?].join("."))
}

/// Bindings that disagree with the headers would corrupt memory, so a difference fails the build.
fn check_headers(folder: &Path, hashes: &Path) -> Result<()> {
    let hashes = fs::read_to_string(hashes).cannot("read", hashes)?;
    let differs = |(hash, name): &(&str, &str)| {
        let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
        tree::sha256(text.replace("\r\n", "\n")) != *hash
    };
    let headers = hashes.lines().filter_map(|line| line.split_once("  "));
    let changed: Vec<&str> = headers.filter(differs).map(|(_, name)| name).collect();
    if changed.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(
        format!(
            "in LLAMA_CPP_SRC={}, these headers differ from those that the bindings were made from: {}",
            folder.display(),
            changed.join(", ")
        ),
        format!(
            "check out llama.cpp {} (commit {}), or regenerate the bindings by running \
             `cargo xtask bindings` in a checkout of llama-hip with the same LLAMA_CPP_SRC",
            pin::VERSION,
            pin::COMMIT
        ),
    ))
}
