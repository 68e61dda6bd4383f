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

use std::ffi;

/// A library's functions, each as a field and as a method.
macro_rules! function_table {
    ($table:ident; $(pub fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        pub struct $table {
            _library: libloading::Library,
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl $table {
            pub unsafe fn new(path: impl AsRef<ffi::OsStr>) -> Result<Self, libloading::Error> {
                unsafe { Self::from_library(libloading::Library::new(path.as_ref())?) }
            }

            pub unsafe fn from_library(library: impl Into<libloading::Library>) -> Result<Self, libloading::Error> {
                let library = library.into();
                Ok(Self {
                    $($name: unsafe { *library.get(concat!(stringify!($name), "\0").as_bytes())? },)*
                    _library: library,
                })
            }

            $(pub unsafe fn $name(&self, $($arg: $type),*) $(-> $result)? {
                unsafe { (self.$name)($($arg),*) }
            })*
        }
    };
}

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
