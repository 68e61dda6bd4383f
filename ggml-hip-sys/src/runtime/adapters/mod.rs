//! The display adapters that Windows lists, and what all programs together use of their memory.
//! HIP counts only its own process there.

mod adapter;
#[cfg(windows)]
mod counters;
#[cfg(windows)]
mod dxgi;
#[cfg(windows)]
mod windows;

pub use self::adapter::Adapter;
#[cfg(windows)]
pub use self::windows::adapters;

/// Only Windows has any. Internal to the llama-hip family.
#[cfg(not(windows))]
pub fn adapters() -> Vec<Adapter> {
    Vec::new()
}
