//! The hash of the headers that the bindings describe. It is compiled into the program and into each
//! library that the program calls, and the loader compares them.

use std::fs;
use std::path::Path;

use crate::source::HEADER_HASHES;
use crate::tree;

/// Names the hash to CMake, and to the compiler of ggml-hip-sys.
pub const VARIABLE: &str = "LLAMA_HIP_HEADERS";
/// Relative to ggml-hip-sys. The first stands for llama.cpp's headers.
pub const FILES: [&str; 4] = [
    HEADER_HASHES,
    "native/shim/shim.h",
    "native/extras/pictures.h",
    "native/extras/rpc.h",
];

/// Line endings do not count: a program built on Linux may use libraries built on Windows.
pub fn hash(crate_dir: &Path) -> String {
    let text = |name| fs::read_to_string(crate_dir.join(name)).unwrap_or_default();
    let hashes = FILES.map(|name| tree::sha256(text(name).replace("\r\n", "\n")));
    tree::sha256(hashes.concat())[..16].to_owned()
}
