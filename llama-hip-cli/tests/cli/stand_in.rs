//! The real core libraries, beside stand-ins for GPU modules.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::llama_hip;

const MANIFEST: &str = "llama-hip.json";

/// A folder of libraries, which is also the cache of the commands that use it.
pub struct Libraries(TempDir);

impl Libraries {
    /// `modules` are named as in their files, such as `hip`.
    pub fn with(modules: &[&str]) -> Self {
        let real = ggml_hip_sys::runtime().unwrap().dir();
        let libraries = Self(TempDir::with_prefix("我的 libraries").unwrap());
        tests::stand_in::libraries(real, modules, libraries.path());
        libraries
    }

    /// With a HIP module that says it was built for `target`.
    pub fn built_for(target: &str) -> Self {
        let libraries = Self::with(&["hip"]);
        let real = fs::read(ggml_hip_sys::runtime().unwrap().dir().join(MANIFEST));
        let mut manifest: Value = serde_json::from_slice(&real.unwrap()).unwrap();
        let rocm = json!({"root": ".", "library_dirs": ["."]});
        let blas = json!({"kind": "builtin", "reason": "it is a stand-in"});
        manifest["hip"] = json!({"kind": "built", "targets": [target], "rocm": rocm, "blas": blas});
        let parts = manifest["parts"].as_array_mut().unwrap();
        parts.retain(|part| part["role"] != "gpu");
        parts.push(json!({"path": "libggml-hip.so", "role": "gpu", "backend": "hip"}));
        fs::write(libraries.path().join(MANIFEST), manifest.to_string()).unwrap();
        libraries
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// `gpus` has the letters of each module, as in `hip=s vulkan=sn`.
    pub fn command(&self, gpus: &str, subcommand: &str) -> Command {
        let mut command = llama_hip(subcommand);
        // Any core dump goes with the folder.
        command
            .current_dir(self.path())
            .env("LLAMA_HIP_LIB_DIR", self.path())
            .env("LLAMA_HIP_CACHE", self.path().join("cache"));
        for (module, letters) in gpus.split(' ').filter_map(|pair| pair.split_once('=')) {
            command.env(format!("STAND_IN_{}", module.to_uppercase()), letters);
        }
        command
    }
}
