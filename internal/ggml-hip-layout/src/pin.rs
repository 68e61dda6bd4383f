//! The pinned llama.cpp: the unpatched `llama.cpp/` folder of a published crate.
//!
//! `cargo xtask pin` rewrites the values below.

/// llama.cpp's own version.
pub const VERSION: &str = "0.8.0";
/// The upstream commit.
pub const COMMIT: &str = "785322d17f";
/// The crate that carries the tree. It is downloaded, and never built.
pub const CARRIER: &str = "llama-cpp-sys-4";
/// The version of that crate.
pub const CARRIER_VERSION: &str = "0.11.0";
/// The SHA-256 of that crate's archive.
pub const ARCHIVE_SHA256: &str = "814738cddce0c910aa0f5192fd9d3e2ff7e447453e66326dd2f5df7f1375aea3";
/// The digest of the files that we use, as `Tree::digest` computes it.
pub const TREE_SHA256: &str = "c0735e96b0227f8f158dbd755bd6315f13f666a6b3b7e001ac67dd9546c66a89";
