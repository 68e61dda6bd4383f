//! The platform that is being built for.

use ggml_hip_layout::Os;

use crate::env::Env;
use crate::error::{Diagnostic, Result};

#[derive(Debug, Clone)]
pub struct Target {
    pub triple: String,
    pub host: String,
}

impl Target {
    pub fn from_cargo(env: &Env) -> Self {
        let cargo = |name| {
            env.get(name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        Self {
            triple: cargo("TARGET"),
            host: cargo("HOST"),
        }
    }

    /// Our libraries pass open files to each other, so they must share one C runtime with the program.
    pub fn check_c_runtime(&self, env: &Env) -> Result<()> {
        let features = env
            .get("CARGO_CFG_TARGET_FEATURE")
            .unwrap_or_default()
            .to_string_lossy();
        if !features.split(',').any(|feature| feature == "crt-static") {
            return Ok(());
        }
        Err(Diagnostic::new(
            format!(
                "this build for {} links the C runtime statically, but llama.cpp is loaded as \
                 shared libraries, which need the shared one",
                self.triple
            ),
            "build with `-C target-feature=-crt-static` in RUSTFLAGS",
        ))
    }

    pub fn arch(&self) -> &str {
        arch(&self.triple)
    }

    pub fn is_windows(&self) -> bool {
        self.triple.contains("-windows-")
    }

    pub fn is_msvc(&self) -> bool {
        self.triple.ends_with("-msvc")
    }

    pub fn host_is_windows(&self) -> bool {
        self.host.contains("-windows-")
    }

    pub fn is_cross(&self) -> bool {
        self.triple != self.host
    }

    /// Whether the build machine's processor says anything about the target's.
    pub fn has_host_processor(&self) -> bool {
        self.arch() == arch(&self.host)
    }

    /// Whether the build machine can run the program, and so may be the one that will.
    pub fn runs_on_host(&self) -> bool {
        self.has_host_processor() && self.is_windows() == self.host_is_windows()
    }

    /// The build machine itself.
    pub fn of_host(&self) -> Self {
        Self {
            triple: self.host.clone(),
            host: self.host.clone(),
        }
    }

    /// What GCC's programs for this target start with, such as `aarch64-linux-gnu`.
    pub fn gnu_prefix(&self) -> String {
        if self.is_windows() {
            format!("{}-w64-mingw32", self.arch())
        } else {
            self.triple.replace("-unknown-", "-")
        }
    }

    /// The file name of the shared library or ggml module called `name`.
    pub fn library(&self, name: &str) -> String {
        Os::of_target(&self.triple).file_name(name)
    }

    pub fn program(&self, name: &str) -> String {
        Os::of_target(&self.triple).program_name(name)
    }
}

fn arch(triple: &str) -> &str {
    triple.split('-').next().unwrap_or_default()
}
