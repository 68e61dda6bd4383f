//! Where a lane finds a real ROCm: on this machine, else in a Debian testing root.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rocm_locate::{Host, Os};

use crate::debian::Root;
use crate::{tools, util, vendor};

const PACKAGES: [&str; 9] = [
    "hipcc",
    "libamdhip64-dev",
    "libhipblas-dev",
    "librocblas-dev",
    "cmake",
    "ninja-build",
    "g++",
    "ccache",
    "ca-certificates",
];

pub struct RocmHost {
    name: &'static str,
    root: Option<Root>,
}

impl RocmHost {
    pub fn find() -> Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            "this task runs on Linux\nfix: elsewhere, run `cargo xtask test` with GGML_HIP=on"
        );
        if Host::current().locate().install().is_err() {
            return Self::debian();
        }
        tools::ensure()?;
        Self::offline("rocm", None)
    }

    /// The root shares our toolchain, workspace and caches.
    pub fn debian() -> Result<Self> {
        Self::in_root("rocm", "testing")
    }

    pub fn debian_rocm_7() -> Result<Self> {
        Self::in_root("rocm7", "experimental")
    }

    fn in_root(name: &'static str, suite: &str) -> Result<Self> {
        let root = Root::ensure(name, suite, &PACKAGES)?.with_rust()?;
        Self::offline(name, Some(root))
    }

    fn offline(name: &'static str, root: Option<Root>) -> Result<Self> {
        vendor::pinned()?;
        util::run(util::cargo().args(["fetch", "--quiet"]))?;
        Ok(Self { name, root })
    }

    pub fn is_debian_root(&self) -> bool {
        self.root.is_some()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.root
            .as_ref()
            .map_or_else(|| Command::new(&program), |root| root.command(&program))
    }

    /// CMake, able to find Ninja.
    pub fn cmake(&self) -> Result<Command> {
        let mut cmake = self.command("cmake");
        cmake
            .env("PATH", tools::search_path()?)
            .stdout(std::io::stderr());
        Ok(cmake)
    }

    /// ROCm's clang, as its commands see it.
    pub fn compiler(&self) -> Result<PathBuf> {
        let (host, top) = match &self.root {
            Some(root) => (
                Host::new(Os::Linux, root.path()),
                root.path().canonicalize()?,
            ),
            None => (Host::current(), PathBuf::from("/")),
        };
        let report = host.locate();
        let compiler = report.install()?.compiler().context("ROCm has no clang")?;
        Ok(Path::new("/").join(compiler.strip_prefix(top)?))
    }

    /// Cargo with `GGML_GPU_TARGETS` as the only one of our variables, and `$FIRST`, if set, first on `PATH`.
    pub fn cargo(&self, targets: &str) -> Command {
        let mut cargo = self.command("sh");
        cargo
            .args(["-c", r#"PATH=${FIRST:+$FIRST:}$PATH exec cargo "$@""#, "sh"])
            .env("CARGO_NET_OFFLINE", "true");
        for name in [
            "GGML_HIP",
            "GGML_HIP_BLAS",
            "GGML_CPU",
            "GGML_CMAKE_ARGS",
            "LLAMA_CPP_SRC",
            "LLAMA_HIP_LIB_DIR",
        ] {
            cargo.env_remove(name);
        }
        // A folder of its own, as what is linked in the root may not run outside it.
        cargo
            .current_dir(util::workspace())
            .env("CARGO_TARGET_DIR", format!("target/{}", self.name))
            .env("GGML_GPU_TARGETS", targets);
        cargo
    }
}
