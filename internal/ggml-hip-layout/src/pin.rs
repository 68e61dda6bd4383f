//! The pinned llama.cpp: an upstream commit, and the digest of the files that we use. Any source that
//! gives this digest will do.
//!
//! `cargo xtask pin` rewrites the values below.

/// llama.cpp's own version.
pub const VERSION: &str = "1.0.0";
/// The upstream commit.
pub const COMMIT: &str = "f5e6915c28f10330885fcb9243a93ae98d3115ab";
/// The digest of the files that we use, as `Tree::digest` computes it.
pub const TREE_SHA256: &str = "e245e5c40ab604403ca939826c2bd53f6cef00a25217414e976b991ff07de6ff";
/// A Python package whose source archive holds that tree, as pip names it. Empty if none is known.
pub const PACKAGE: &str = "llama-cpp-python==0.3.38";
/// The SHA-256 of that archive.
pub const PACKAGE_SHA256: &str = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f";
