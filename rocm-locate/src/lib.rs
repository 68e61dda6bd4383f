//! Finds ROCm installs and AMD GPUs, and explains what is wrong with them.

mod advice;
mod diagnosis;
mod gpu;
mod host;
mod install;
pub mod kernels;
mod probe;
mod problem;
mod report;
#[cfg(feature = "serde")]
mod serialize;
mod target;
mod version;

pub use gpu::{Gpu, GpuSource, Gpus, Memory, PciAddress};
pub use host::{Arch, Host, Os};
pub use install::{Install, InstallKind, Origin};
pub use probe::Skipped;
pub use problem::{Problem, ProblemKind, Severity};
pub use report::Report;
pub use target::{Gfx, TargetRequest, parse_targets};
pub use version::Version;
