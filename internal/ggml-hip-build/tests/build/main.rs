//! The build, from end to end. Stand-ins play CMake, Ninja and the compilers, so nothing native is built.

#[allow(dead_code, reason = "a program of its own, listed here to be linted")]
mod stand_in;

mod blas;
mod cache;
mod embedding;
mod failures;
mod installs;
mod plans;
mod prebuilt;
mod sandbox;
mod settings;
mod sources;
mod tools;
mod vulkan;
