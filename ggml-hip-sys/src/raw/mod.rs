//! Raw bindings: [`Llama`] holds the functions of `llama.h`, and [`Shim`] those of `native/shim/shim.h`.
//!
//! A C++ exception that reaches Rust ends the process, so where both have a function, call the
//! shim's. The items here follow the pinned llama.cpp, and change when the pin moves.

#![allow(
    missing_docs,
    missing_debug_implementations,
    non_camel_case_types,
    unsafe_code
)]
#![allow(clippy::all, clippy::undocumented_unsafe_blocks)]

#[rustfmt::skip]
mod llama_bindings;
#[doc(hidden)]
#[rustfmt::skip]
pub mod pictures_bindings;
#[doc(hidden)]
#[rustfmt::skip]
pub mod rpc_bindings;
#[rustfmt::skip]
mod shim_bindings;

pub use llama_bindings::*;
pub use shim_bindings::*;
