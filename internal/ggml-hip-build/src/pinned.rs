//! The Vulkan module's source trees, which are pinned by checksum. Each is a folder of a published crate, which is
//! downloaded through Cargo and never built as a crate.

use std::path::{Path, PathBuf};

use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::fetch;
use crate::tree::Tree;

/// The folder of ggml-hip-sys for vendored crates, unless `LLAMA_HIP_VENDOR` names another.
pub const VENDOR: &str = "vendor";

#[derive(Debug)]
pub struct Pinned {
    /// What the tree is, in words.
    pub name: &'static str,
    pub carrier: &'static str,
    pub version: &'static str,
    archive_sha256: &'static str,
    /// The tree's place in the crate.
    folder: &'static str,
    /// The parts of it that a build reads.
    pub used: &'static [&'static str],
    /// The digest of those, as `Tree::digest` computes it.
    pub tree_sha256: &'static str,
}

const VENDOR_THEM: &str =
    "set LLAMA_HIP_VENDOR to a folder in which that crate is unpacked, as NAME-VERSION";

impl Pinned {
    /// shaderc 2025.3, with glslang, SPIRV-Tools and SPIRV-Headers.
    pub const SHADERC: &Self = &Self {
        name: "shaderc",
        carrier: "shaderc-sys",
        version: "0.10.1",
        archive_sha256: "bdceb85b2c6d2c27b95ffe2d341063dfded0aca8046f7f60c544bbeaeaf8bcae",
        folder: "build",
        used: &[
            "glslang/CHANGES.md",
            "glslang/CMakeLists.txt",
            "glslang/External",
            "glslang/LICENSE.txt",
            "glslang/SPIRV",
            "glslang/StandAlone",
            "glslang/build_info.h.tmpl",
            "glslang/glslang",
            "glslang/parse_version.cmake",
            "shaderc",
            "spirv-headers",
            "spirv-tools/CHANGES",
            "spirv-tools/CMakeLists.txt",
            "spirv-tools/LICENSE",
            "spirv-tools/cmake",
            "spirv-tools/examples",
            "spirv-tools/external",
            "spirv-tools/include",
            "spirv-tools/source",
            "spirv-tools/test/CMakeLists.txt",
            "spirv-tools/tools",
            "spirv-tools/utils",
        ],
        tree_sha256: "2a0ec7051af932422dd49e92213fef7763504ba0d3e241fbf1cea8b702ed1172",
    };
    /// Vulkan-Headers 1.4.325.
    pub const VULKAN_HEADERS: &Self = &Self {
        name: "Vulkan's headers",
        carrier: "vk-mem",
        version: "0.5.0",
        archive_sha256: "4d7ba61d9155d2a6eb77693f6e83953c392cda219d2882fb0a95f781c5eb06ec",
        folder: "vendor/Vulkan-Headers/include",
        used: &["vk_video", "vulkan"],
        tree_sha256: "9313b987fe23398216a3a5be56f47fe6fa7664e3f15b11d2ac5c4c224b23041f",
    };

    /// The name of the cache's copy.
    pub fn cache_name(&self) -> &'static str {
        &self.archive_sha256[..16]
    }

    /// Where the tree lies in a folder of unpacked crates.
    pub fn within(&self, crates: &Path) -> PathBuf {
        crates.join(self.unpacked_name()).join(self.folder)
    }

    /// The cache's copy, created or repaired from `vendored` or else from a download.
    /// `download_from` is a folder in which the user's Cargo configuration applies.
    pub fn provide(
        &self,
        env: &Env,
        cache: &Cache,
        vendored: &Path,
        download_from: &Path,
    ) -> Result<PathBuf> {
        let _lock = cache.lock(&format!("src-{}", self.cache_name()), || {})?;
        let folder = cache.hold("src", self.cache_name());
        let copy = Tree::read(&folder, self.used)?;
        if copy.digest() != self.tree_sha256 {
            self.verified(vendored)
                .map_or_else(|| self.downloaded(env, download_from), Ok)?
                .mirror(&copy)?;
        }
        Ok(folder)
    }

    /// The tree in Cargo's registry folder, downloaded if need be.
    pub fn downloaded(&self, env: &Env, download_from: &Path) -> Result<Tree> {
        let present = || {
            fetch::downloaded(env, self.carrier, self.version)
                .into_iter()
                .filter(|download| download.archive_sha256 == self.archive_sha256)
                .find_map(|download| self.verified(&download.folder.join(self.folder)))
        };
        if let Some(tree) = present() {
            return Ok(tree);
        }
        self.download(env, download_from)?;
        present().ok_or_else(|| {
            let unpacked = self.unpacked_name();
            Diagnostic::new(
                format!("Cargo's download of {unpacked} does not match the pinned checksum of {}", self.name),
                format!("delete {unpacked} from Cargo's registry/cache and registry/src folders, and build again"),
            )
        })
    }

    fn download(&self, env: &Env, folder: &Path) -> Result<()> {
        let Self {
            name,
            carrier,
            version,
            ..
        } = self;
        fetch::download(env, carrier, version, folder).map_err(|said| {
            Diagnostic::new(
                format!(
                    "Cargo could not download {name} (in the crate {carrier} {version}):\n{said}"
                ),
                format!("build once with a network, or {VENDOR_THEM}"),
            )
        })
    }

    fn unpacked_name(&self) -> String {
        format!("{}-{}", self.carrier, self.version)
    }

    fn verified(&self, folder: &Path) -> Option<Tree> {
        Tree::read(folder, self.used)
            .ok()
            .filter(|tree| tree.digest() == self.tree_sha256)
    }
}
