//! Finds ROCm installs and AMD GPUs, and explains what is wrong with them.
//!
//! ```
//! let report = rocm_locate::Host::current().locate();
//! for gpu in report.gpus().iter() {
//!     println!("{gpu}");
//! }
//! match report.install() {
//!     Ok(rocm) => println!("build for {:?} with {}", report.targets(), rocm.root().display()),
//!     Err(problem) => println!("{problem}"),
//! }
//! ```
//!
//! Discovery never fails and writes nothing. It starts from a [`Host`], which is this machine or a
//! description of another, and ends in a [`Report`]. [`Host::gpus`] finds the GPUs alone.
//!
//! # In a build script
//!
//! ```no_run
//! let host = rocm_locate::Host::current();
//! let report = host.locate();
//! host.watch_with_cargo();
//! let rocm = report.install()?;
//!
//! let mut cmake = std::process::Command::new("cmake");
//! rocm.environment(report.targets()).apply(&mut cmake);
//! for dir in rocm.link_dirs() {
//!     println!("cargo::rustc-link-search=native={}", dir.display());
//! }
//! # Ok::<(), rocm_locate::Problem>(())
//! ```
//!
//! # Variables
//!
//! | Variable | Effect |
//! |---|---|
//! | `ROCM_PATH`, else `HIP_PATH` | names the install, which then works or fails with the reason |
//! | `VIRTUAL_ENV`, `CONDA_PREFIX`, `PATH`, `CMAKE_PREFIX_PATH`, `PKG_CONFIG_PATH` | lead to more installs |
//! | `GGML_GPU_TARGETS`, else `GPU_TARGETS`, else `AMDGPU_TARGETS` | the targets; see [`parse_targets`] |
//! | `ROCR_VISIBLE_DEVICES`, `HIP_VISIBLE_DEVICES`, `CUDA_VISIBLE_DEVICES`, `HSA_OVERRIDE_GFX_VERSION[_<node>]`, `ROCBLAS_TENSILE_LIBPATH` | as in the runtime |
//!
//! # Features
//!
//! `cli` (default) builds the binary. `serde` makes the [`Report`] serialisable. A build script
//! needs neither.

#[doc(hidden)]
pub mod child;
mod diagnosis;
mod diagnostic;
mod display;
mod environment;
mod gpu;
mod host;
mod install;
pub mod kernels;
mod packages;
mod probe;
mod problem;
mod report;
#[cfg(feature = "serde")]
mod serialize;
mod target;
mod version;

pub use diagnostic::Diagnostic;
pub use environment::{Environment, Shell};
pub use gpu::{Gpu, GpuSource, Gpus, Memory, PciAddress};
pub use host::{Arch, Host, Os};
pub use install::{Install, InstallKind, Origin};
#[doc(hidden)]
pub use packages::PackageManager;
pub use probe::Skipped;
pub use problem::{Problem, ProblemKind, Severity};
pub use report::Report;
pub use target::{Gfx, TargetRequest, parse_targets};
pub use version::Version;
