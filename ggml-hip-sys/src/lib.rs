//! Builds llama.cpp for AMD GPUs and loads it at run time.

pub mod raw;

#[cfg(test)]
#[allow(dead_code, reason = "the build script uses the rest")]
mod assemble;
#[cfg(feature = "bundle")]
pub mod bundle;
mod manifest;
#[allow(dead_code, reason = "the loader needs only the version")]
#[path = "../build/pin.rs"]
mod pin;
mod runtime;
#[allow(dead_code, reason = "the build script uses the rest")]
mod stage;
#[cfg(test)]
mod tests;

pub use manifest::{Cpu, Manifest};
pub use rocm_locate::Gfx;
pub use runtime::{LoadError, LoadErrorKind, Module, RocmLibrary, Runtime, runtime};
