//! The real core libraries, beside stand-ins for GPU modules. `module.c` says how those can misbehave.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::source::Source;
use tempfile::TempDir;

use crate::command::llama_hip;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

static GGML: LazyLock<PathBuf> = LazyLock::new(|| {
    let (env, here) = (Env::current(), Path::new(CRATE));
    let source = Source::pinned(&here.with_file_name("ggml-hip-sys"));
    let tree = source.provide(&env, &Cache::locate(&env).unwrap());
    tree.unwrap().folder.join("ggml")
});

/// A folder of libraries, which is also the cache of the commands that use it.
pub struct Libraries(TempDir);

impl Libraries {
    /// `modules` are named as in their files, such as `hip`.
    pub fn with(modules: &[&str]) -> Self {
        let real = ggml_hip_sys::runtime().unwrap().dir();
        let libraries = Self(TempDir::with_prefix("我的 libraries").unwrap());
        for entry in real.read_dir().unwrap() {
            let name = entry.unwrap().file_name();
            let left_out = ["libggml-hip.so", "libggml-vulkan.so", "llama-hip.json"];
            if left_out.iter().all(|file| name != *file) {
                symlink(real.join(&name), libraries.path().join(name)).unwrap();
            }
        }
        libraries.compile("hip-runtime.c", "libamdhip64.so", &[]);
        for &module in modules {
            let name = format!("-DNAME=\"{}\"", module.to_uppercase());
            let mut flags = vec![&*name, "-lggml", "-lggml-base"];
            if module == "hip" {
                flags.extend(["-Wl,--no-as-needed", "-lamdhip64"]);
            }
            libraries.compile("module.c", &format!("libggml-{module}.so"), &flags);
        }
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

    fn compile(&self, source: &str, library: &str, flags: &[&str]) {
        let status = Command::new("cc")
            .current_dir(self.path())
            .arg(Path::new(CRATE).join("tests/cli/stand_in").join(source))
            .args(["-shared", "-fPIC", "-L.", "-o", library])
            .arg(format!("-Wl,-soname,{library}"))
            .args(["include", "src"].map(|folder| format!("-I{}", GGML.join(folder).display())))
            .args(flags)
            .status();
        assert!(status.unwrap().success());
    }
}
