//! Builds llama.cpp for AMD GPUs and loads it at run time. Most programs want the safe API of
//! the `llama-hip` crate, which is built on this one.
//!
//! ```
//! let runtime = ggml_hip_sys::runtime()?;
//! println!("llama.cpp {}", runtime.manifest().llama_cpp());
//!
//! // SAFETY: no other thread is using llama.cpp.
//! for module in unsafe { runtime.load_gpu_modules() } {
//!     match module.error() {
//!         None => println!("{} loaded", module.name()),
//!         Some(error) => eprintln!("{error}"),
//!     }
//! }
//! # Ok::<(), ggml_hip_sys::LoadError>(())
//! ```
//!
//! Nothing is linked: [`runtime()`] opens the libraries by absolute path, so a program starts on a
//! machine that has no ROCm. A release build carries them, and so is one file.
//!
//! The core and the Vulkan module come ready-built for x86-64 Linux and Windows and for ARM Linux, and
//! need only Rust. Compiling needs a C++17 compiler, CMake and Ninja; for Vulkan also Python, and for
//! HIP, ROCm 6.3 or later. The results are kept in a cache that all of a user's projects share.
//!
//! # Variables
//!
//! | Variable | Read at | Meaning |
//! |---|---|---|
//! | `GGML_GPU_TARGETS` | build | `gfx1103`, a family, a product's name or a list. Default: this machine's GPUs |
//! | `GGML_HIP` | build | `auto` (default), `on` (HIP or a failed build) or `off` |
//! | `GGML_VULKAN` | build | `auto` (default: for an AMD GPU here that HIP is not built for, and ready-built beside HIP), `on` or `off` |
//! | `GGML_HIP_BLAS` | build | `auto` (default: rocBLAS if it has kernels for every target), `rocblas` or `builtin` |
//! | `GGML_CPU` | build | `native`, or `portable` for a program that ships. Default: the ready-built core, which is portable, else `native` |
//! | `GGML_PREBUILT` | build | `auto` (default), `off` (compile everything) or `on` (ready-built or a failed build) |
//! | `LLAMA_HIP_EMBED` | build | whether the program carries its libraries: `auto` (default: in release builds), `on` or `off` |
//! | `LLAMA_HIP_SKIP_BUILD` | build | `1` does no native work, for `cargo check` and clippy |
//! | `ROCM_PATH`, `HIP_PATH`, `VIRTUAL_ENV` | build | where to look for ROCm first |
//! | `GGML_CMAKE_ARGS` | build | more `-DNAME=VALUE` options |
//! | `LLAMA_CPP_SRC` | build | your own llama.cpp tree |
//! | `LLAMA_HIP_VENDOR` | build | a folder of unpacked crates with ready-built libraries or Vulkan's sources, for offline builds |
//! | `LLAMA_HIP_CACHE` | both | the cache's folder |
//! | `LLAMA_HIP_LIB_DIR` | both | a folder of libraries: skips the native build, and is searched first |
//! | `LLAMA_HIP_RUNTIME` | both | whose HIP runtime to load: `bundled` (default) or `driver` |
//!
//! # Features
//!
//! `bundle` adds the module of that name, which copies a program and its libraries for another machine.
//! `pictures` and `rpc` each build one more native library, for those features of `llama-hip`.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod raw;

#[cfg(feature = "bundle")]
pub mod bundle;
mod runtime;
#[cfg(test)]
mod tests;

#[doc(inline)]
pub use ggml_hip_layout::manifest::{Blas, BlasKind, Cpu, Manifest};
pub use rocm_locate::Gfx;
#[doc(hidden)]
pub use runtime::{Adapter, adapters, end_process, set_variable};
pub use runtime::{
    LoadError, LoadErrorKind, Module, ModulePlan, RocmLibrary, Runtime, runtime, set_library_dir,
};
