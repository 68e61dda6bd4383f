//! Loads the native libraries, once for the process.

#![allow(unsafe_code)]

mod adapters;
mod core;
mod cpu;
mod embedded;
mod error;
mod gpu;
mod headers;
mod hip;
mod library;
mod loaded;
mod private;
mod rocm;
pub(crate) mod search;
mod system;
mod vulkan;

pub use self::adapters::{Adapter, adapters};
pub use self::error::{LoadError, LoadErrorKind};
pub use self::gpu::{Module, ModulePlan};
pub use self::loaded::{Runtime, runtime};
pub use self::rocm::RocmLibrary;
pub use self::search::set_library_dir;
pub use self::system::{end_process, set_variable};
