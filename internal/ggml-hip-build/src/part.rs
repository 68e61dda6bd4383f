//! The separate native builds, as data.

use std::path::Path;

use crate::error::Result;
use crate::settings::Options;
use crate::tree;

const GIB: u64 = 1 << 30;

#[derive(Debug)]
pub struct Part {
    /// Its value of `LLAMA_HIP_PART`, and the start of its names in the cache.
    pub name: &'static str,
    /// Its files in `cmake/`. A last `*` stands for any ending.
    recipe: &'static [&'static str],
    /// How the options start that do not bear on it. It is not rebuilt for those.
    foreign_options: &'static [&'static str],
    /// Options with which it builds a stock back end too, so that all others bear on it.
    takes_all_with: &'static [&'static str],
    pub reads_llama_cpp: bool,
    /// What compiling its largest file needs.
    pub memory_per_job: u64,
    /// Whether every library that it makes is kept, and not only the plan's products.
    pub keeps_every_library: bool,
}

impl Part {
    pub const CORE: &Self = &Self {
        name: "core",
        recipe: &["CMakeLists.txt", "core*", "prefetch.c"],
        foreign_options: &["GGML_CUDA_", "GGML_HIP_", "CMAKE_HIP_", "GGML_VULKAN_"],
        takes_all_with: &["GGML_CUDA", "GGML_VULKAN"],
        reads_llama_cpp: true,
        memory_per_job: GIB,
        keeps_every_library: true,
    };
    pub const HIP: &Self = &Self {
        name: "hip",
        recipe: &[
            "CMakeLists.txt",
            "hip.cmake",
            "hip-units.cmake",
            "hip-compress.cmake",
        ],
        foreign_options: &[
            "GGML_CPU_",
            "GGML_AVX",
            "GGML_AMX",
            "GGML_OPENMP",
            "LLAMA_",
            "GGML_VULKAN",
        ],
        takes_all_with: &[],
        reads_llama_cpp: true,
        memory_per_job: 3 * GIB / 2,
        // It has a ggml-base of its own, which must not meet the core's.
        keeps_every_library: false,
    };
    pub const VULKAN: &Self = &Self {
        name: "vulkan",
        recipe: &["CMakeLists.txt", "vulkan.cmake", "utf-8.*"],
        foreign_options: &[
            "GGML_CPU_",
            "GGML_AVX",
            "GGML_AMX",
            "GGML_OPENMP",
            "LLAMA_",
            "GGML_CUDA",
            "GGML_HIP_",
            "CMAKE_HIP_",
        ],
        ..*Self::HIP
    };
    /// The shader compiler, which only the build runs.
    pub const GLSLC: &Self = &Self {
        name: "glslc",
        recipe: &["CMakeLists.txt", "glslc.cmake", "utf-8.*"],
        foreign_options: &[""],
        takes_all_with: &[],
        reads_llama_cpp: false,
        memory_per_job: GIB,
        keeps_every_library: false,
    };

    /// Whether the option `name`, among `all` of the user's, bears on this part.
    pub fn takes(&self, name: &str, all: &Options) -> bool {
        self.takes_all_with
            .iter()
            .any(|option| all.contains_key(*option))
            || !self
                .foreign_options
                .iter()
                .any(|start| name.starts_with(start))
    }

    /// Its CMake files, as paths from `sources`.
    pub fn recipe_files(&self, sources: &Path) -> Result<Vec<String>> {
        let is_ours = |name: &String| {
            self.recipe
                .iter()
                .any(|pattern| match pattern.strip_suffix('*') {
                    Some(start) => name.starts_with(start),
                    None => name == pattern,
                })
        };
        let names = tree::list(&sources.join("cmake"))?.into_iter();
        Ok(names
            .filter(is_ours)
            .map(|name| format!("cmake/{name}"))
            .collect())
    }
}
