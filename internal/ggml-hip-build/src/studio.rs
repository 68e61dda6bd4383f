//! Visual Studio's C++ tools, set up as a developer prompt would have them.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::{file_name, list};
use ggml_hip_layout::version;
use semver::Version;

use crate::env::Env;
use crate::target::Target;

/// The Windows SDK's folders.
#[derive(Debug, Clone, Default)]
pub struct Sdk {
    pub programs: Vec<PathBuf>,
    pub headers: Vec<PathBuf>,
    pub libraries: Vec<PathBuf>,
}

/// One MSVC toolset.
#[derive(Debug, Clone)]
pub struct Studio {
    /// `<Visual Studio>/VC/Tools/MSVC/<version>`.
    toolset: PathBuf,
    /// The compiler's folder under it, such as `bin/HostX64/x64`.
    programs: PathBuf,
    sdk: Sdk,
}

impl Studio {
    /// The toolset that Rust itself links with.
    pub fn find(target: &Target) -> Option<Self> {
        if !target.is_msvc() {
            return None;
        }
        let cl = cc::windows_registry::find_tool(target.arch(), "cl.exe")?;
        let sdk = find_msvc_tools::find_windows_sdk(target.arch()).map(|sdk| Sdk {
            programs: sdk.path().map(Path::to_owned).collect(),
            headers: sdk.include().map(Path::to_owned).collect(),
            libraries: sdk.libs().map(Path::to_owned).collect(),
        });
        Self::around(cl.path(), sdk.unwrap_or_default())
    }

    /// The toolset that holds the compiler `cl`.
    pub fn around(cl: &Path, sdk: Sdk) -> Option<Self> {
        let toolset = cl
            .ancestors()
            .nth(4)
            .filter(|folder| folder.join("include").is_dir())?;
        let programs = cl.parent()?.strip_prefix(toolset).ok()?.to_owned();
        Some(Self {
            toolset: toolset.to_owned(),
            programs,
            sdk,
        })
    }

    pub fn version(&self) -> String {
        file_name(&self.toolset)
    }

    fn installation(&self) -> Option<&Path> {
        self.toolset.ancestors().nth(4)
    }

    /// Where Visual Studio keeps its own CMake and Ninja.
    pub fn tool_folders(&self) -> Vec<PathBuf> {
        let cmake = self
            .installation()
            .map(|root| root.join("Common7/IDE/CommonExtensions/Microsoft/CMake"));
        cmake
            .into_iter()
            .flat_map(|cmake| [cmake.join("CMake/bin"), cmake.join("Ninja")])
            .collect()
    }

    /// Makes cl.exe, and clang too, use this toolset and no other.
    pub fn activate(&self, env: &mut Env) {
        // Without an SDK of our own finding, the user's lists are all that names one.
        if !self.sdk.headers.is_empty() {
            env.remove("INCLUDE");
            env.remove("LIB");
        }
        let libraries = self
            .toolset
            .join("lib")
            .join(self.programs.file_name().unwrap_or_default());
        for (name, own, sdk) in [
            (
                "PATH",
                self.toolset.join(&self.programs),
                &self.sdk.programs,
            ),
            ("INCLUDE", self.toolset.join("include"), &self.sdk.headers),
            ("LIB", libraries, &self.sdk.libraries),
        ] {
            env.prepend(name, [own].into_iter().chain(sdk.iter().cloned()));
        }
        env.remove("EXTERNAL_INCLUDE");
        env.set("VCToolsInstallDir", &self.toolset);
    }

    /// The older toolsets of every Visual Studio on the machine, newest first.
    pub fn older(&self, env: &Env) -> Vec<Self> {
        let program_files = ["ProgramFiles", "ProgramFiles(x86)"]
            .into_iter()
            .filter_map(|name| env.get(name));
        let years = program_files
            .flat_map(|folder| list(&Path::new(folder).join("Microsoft Visual Studio")));
        let installations = years
            .flat_map(|year| list(&year))
            .chain(self.installation().map(Path::to_owned));
        let mut older: Vec<Self> = installations
            .flat_map(|installation| list(&installation.join("VC/Tools/MSVC")))
            .filter(|toolset| {
                toolset.join("include").is_dir() && toolset.join(&self.programs).is_dir()
            })
            .map(|toolset| Self {
                toolset,
                ..self.clone()
            })
            .filter(|other| other.release() < self.release())
            .collect();
        older.sort_by_key(|studio| Reverse(studio.release()));
        older.dedup_by_key(|studio| studio.release());
        older
    }

    fn release(&self) -> Option<Version> {
        version::release(&self.version())
    }
}
