//! What a folder of llama-hip's native libraries holds, and where it lies. The build, the loader
//! and the bundler share this crate.
//!
//! It is internal to the llama-hip family: only what `ggml-hip-sys` exports from it is stable.

#![allow(
    missing_docs,
    reason = "internal, and documented where a name is not enough"
)]

pub mod binary;
pub mod c_runtime;
pub mod cache;
pub mod error;
pub mod files;
pub mod folder;
pub mod imports;
pub mod kernels;
pub mod manifest;
pub mod os;
#[cfg(feature = "pack")]
pub mod pack;
pub mod part;
pub mod pin;
pub mod record;
pub mod scratch;
pub mod text;
#[cfg(feature = "pack")]
pub mod unpack;
pub mod usage;
pub mod variable;
pub mod version;

pub use os::Os;
pub use rocm_locate::Diagnostic;
