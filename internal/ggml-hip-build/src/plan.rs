//! What one native build does, as plain data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ggml_hip_layout::os::{CORE, PICTURES, QUALIFIER, RPC};
use ggml_hip_layout::part::Role;

use crate::cpu;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::part::Part;
use crate::pinned::Pinned;
use crate::settings::{CpuMode, Options, Settings};
use crate::studio::Studio;
use crate::target::Target;
use crate::tools::{self, Compiler, Compilers};

/// Variables through which another project's settings would reach CMake or the compilers.
const FOREIGN: [&str; 22] = [
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
    "MAKEFLAGS",
    "CARGO_MAKEFLAGS",
    "CL",
    "_CL_",
    "CMAKE_GENERATOR_PLATFORM",
    "CMAKE_GENERATOR_TOOLSET",
    "CMAKE_GENERATOR_INSTANCE",
    "CMAKE_TOOLCHAIN_FILE",
    "ROCM_PATH",
    "HIP_PATH",
    "HIP_CLANG_PATH",
    "HIP_DEVICE_LIB_PATH",
    "HIPCXX",
    "HIPFLAGS",
    "HIP_PLATFORM",
    "LLVM_PATH",
    "VULKAN_SDK",
];

/// The features of ggml-hip-sys that each add a library to the core.
const EXTRAS: [(&str, &str); 2] = [
    ("CARGO_FEATURE_PICTURES", PICTURES),
    ("CARGO_FEATURE_RPC", RPC),
];

#[derive(Debug, Clone)]
pub struct Plan {
    pub part: &'static Part,
    /// What is built, in words.
    pub title: String,
    /// Definitions that shape the result, and so are in the cache key.
    pub options: Options,
    /// The names among them that the user set.
    pub users: Vec<String>,
    /// The CMake packages whose folders are among them.
    pub packages: Vec<String>,
    /// Definitions that say where programs are. They are not in the key; `compilers` is.
    pub programs: Options,
    /// What each compiler says of itself.
    pub compilers: Vec<String>,
    /// Whatever else shapes the result.
    pub identity: Vec<String>,
    pub studio: Option<Studio>,
    /// Folders to put first on `PATH`.
    pub folders: Vec<PathBuf>,
    /// Variables to set, after the foreign ones are removed.
    pub variables: BTreeMap<&'static str, String>,
    /// The folders of ggml-hip-sys that it compiles.
    pub sources: Vec<&'static str>,
    /// The trees that it reads besides llama.cpp, by the definition that gives each one's folder.
    pub pinned: BTreeMap<&'static str, &'static Pinned>,
    /// Further targets. A build folder serves plans with any of them, so they are not in `key`.
    pub extras: Vec<&'static str>,
    /// The [hash of the headers](crate::headers), where the products carry it. A build folder serves
    /// plans with any, so it is not in `key`.
    pub headers: Option<String>,
    /// Files that the build must produce, and the role of each in the run-time folder.
    pub products: BTreeMap<String, Role>,
}

impl Plan {
    pub fn new(
        part: &'static Part,
        title: String,
        target: &Target,
        studio: Option<&Studio>,
    ) -> Self {
        let mut plan = Self {
            part,
            title,
            options: Options::new(),
            users: Vec::new(),
            programs: Options::new(),
            packages: Vec::new(),
            compilers: Vec::new(),
            identity: [target.triple.clone()]
                .into_iter()
                .chain(studio.map(Studio::version))
                .collect(),
            studio: studio.cloned(),
            folders: Vec::new(),
            variables: BTreeMap::new(),
            sources: Vec::new(),
            pinned: BTreeMap::new(),
            extras: Vec::new(),
            headers: None,
            products: BTreeMap::new(),
        };
        plan.define("LLAMA_HIP_PART", part.name);
        plan.define("CMAKE_BUILD_TYPE", "Release");
        if target.is_msvc() {
            // Rust links the release runtime in every profile.
            plan.define("CMAKE_MSVC_RUNTIME_LIBRARY", "MultiThreadedDLL");
        }
        plan
    }

    pub fn core(
        env: &Env,
        target: &Target,
        settings: &Settings,
        compilers: &Compilers,
        features: &cpu::Features,
        studio: Option<&Studio>,
    ) -> Result<Self> {
        let mut plan = Self::new(
            Part::CORE,
            "llama.cpp (some minutes)".to_owned(),
            target,
            studio,
        );
        plan.sources.extend(["extras", "self-test", "shim", "wrap"]);
        plan.compile_for(env, target, compilers)?;
        match settings.cpu {
            None | Some(CpuMode::Native) => {
                plan.options.extend(cpu::native_options(target, features))
            }
            Some(CpuMode::Portable) => plan.define("GGML_CPU_ALL_VARIANTS", "ON"),
        }
        plan.products = CORE.map(|name| (target.library(name), Role::Core)).into();
        plan.products
            .insert(target.program(QUALIFIER), Role::OnDemand);
        for library in extras(env) {
            plan.extras.push(library);
            (plan.products).insert(target.library(library), Role::OnDemand);
        }
        plan.apply(&settings.cmake);
        Ok(plan)
    }

    /// Uses the target's own compilers, with the user's flags for them.
    pub fn compile_for(&mut self, env: &Env, target: &Target, compilers: &Compilers) -> Result<()> {
        self.use_compilers(compilers)?;
        for (variable, option) in [
            ("CFLAGS", "CMAKE_C_FLAGS_INIT"),
            ("CXXFLAGS", "CMAKE_CXX_FLAGS_INIT"),
        ] {
            if let Some((_, flags)) = tools::target_setting(env, target, variable) {
                self.append(option, &flags);
            }
        }
        if target.is_cross() {
            self.define(
                "CMAKE_SYSTEM_NAME",
                if target.is_windows() {
                    "Windows"
                } else {
                    "Linux"
                },
            );
            self.define("CMAKE_SYSTEM_PROCESSOR", target.arch());
        }
        Ok(())
    }

    pub fn use_pinned(&mut self, definition: &'static str, tree: &'static Pinned) {
        self.pinned.insert(definition, tree);
        self.identity.push(tree.tree_sha256.to_owned());
    }

    pub fn define(&mut self, name: &str, value: impl Into<String>) {
        self.options.insert(name.to_owned(), value.into());
    }

    /// Adds to a list of compiler flags.
    pub fn append(&mut self, name: &str, flags: &str) {
        let list = self.options.entry(name.to_owned()).or_default();
        *list = format!("{list} {flags}").trim().to_owned();
    }

    pub fn use_compilers(&mut self, compilers: &Compilers) -> Result<()> {
        self.use_compiler("C", &compilers.c)?;
        self.use_compiler("CXX", &compilers.cxx)?;
        if let Some(rc) = &compilers.rc {
            self.programs
                .insert("CMAKE_RC_COMPILER".to_owned(), cmake_path(rc)?);
        }
        Ok(())
    }

    pub fn use_compiler(&mut self, language: &str, compiler: &Compiler) -> Result<()> {
        self.programs.insert(
            format!("CMAKE_{language}_COMPILER"),
            cmake_path(&compiler.path)?,
        );
        self.compilers.push(compiler.version.clone());
        if !compiler.flags.is_empty() {
            self.append(
                &format!("CMAKE_{language}_FLAGS_INIT"),
                &compiler.flags.join(" "),
            );
        }
        Ok(())
    }

    /// Lays the user's options over ours. Their compiler flags add to ours, which the build needs.
    pub fn apply(&mut self, users: &Options) {
        let part = self.part;
        for (name, value) in users.iter().filter(|(name, _)| part.takes(name, users)) {
            if matches!(name.as_str(), "CMAKE_C_FLAGS" | "CMAKE_CXX_FLAGS") {
                // Set directly, these would also replace CMake's own, such as MSVC's /EHsc.
                self.append(&format!("{name}_INIT"), value);
            } else if name.ends_with("_FLAGS") || name.ends_with("_FLAGS_INIT") {
                self.append(name, value);
            } else {
                self.define(name, value);
            }
            self.users.push(name.clone());
        }
    }

    /// Stands for the plan in cache keys.
    pub fn key(&self) -> String {
        format!(
            "{:?} {:?} {:?}",
            self.identity, self.compilers, self.options
        )
    }

    /// The options as CMake's arguments.
    pub fn flags(&self) -> Vec<String> {
        arguments(&self.options)
    }

    /// The environment in which its tools run.
    pub fn environment(&self, base: &Env) -> Env {
        let mut env = base.clone();
        FOREIGN.iter().for_each(|name| env.remove(name));
        self.variables
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        if let Some(studio) = &self.studio {
            studio.activate(&mut env);
        }
        env.prepend("PATH", self.folders.iter().cloned());
        env
    }
}

/// The libraries that this build's features add to the core.
pub fn extras(env: &Env) -> impl Iterator<Item = &'static str> {
    (EXTRAS.into_iter()).filter_map(|(feature, library)| env.get(feature).map(|_| library))
}

pub fn arguments(options: &Options) -> Vec<String> {
    options
        .iter()
        .map(|(name, value)| format!("-D{name}={value}"))
        .collect()
}

/// A path as CMake needs it: forward slashes, no verbatim prefix, no trailing separator.
pub fn cmake_path(path: &Path) -> Result<String> {
    // CMake would split at the first, and it or the shell would interpret the others.
    let text = path
        .to_str()
        .filter(|text| !text.contains([';', '"', '$', '`', '#', '\n']));
    let text = text.ok_or_else(|| {
        Diagnostic::new(
            format!(
                "CMake cannot use the path {}: it is not Unicode, or holds one of ; \" $ ` #",
                path.display()
            ),
            "rename that folder; if it holds the build cache, set LLAMA_HIP_CACHE to another",
        )
    })?;
    let text = text.replace('\\', "/");
    let text = match text.strip_prefix("//?/") {
        Some(rest) => rest
            .strip_prefix("UNC/")
            .map_or(rest.to_owned(), |share| format!("//{share}")),
        None => text,
    };
    let trimmed = text.trim_end_matches('/');
    let is_root = trimmed.is_empty() || trimmed.ends_with(':');
    Ok(if is_root {
        format!("{trimmed}/")
    } else {
        trimmed.to_owned()
    })
}
