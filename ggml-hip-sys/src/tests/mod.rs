//! Staging, bundling and loading, on trees in the shapes of ROCm's installs.

#[cfg(feature = "bundle")]
mod bundling;
mod embedding;
mod fixtures;
mod loading;
mod parsing;
#[cfg(feature = "bundle")]
mod parts;
mod staging;
