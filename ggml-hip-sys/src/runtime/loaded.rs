//! The loaded libraries.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, fs};

use ggml_hip_layout::manifest::{Build, Cpu, Hip, Manifest};
use ggml_hip_layout::{Diagnostic, Os, folder, pin};

use super::embedded::Folder;
use super::error::{LoadError, LoadErrorKind};
use super::gpu::{self, Module, ModulePlan};
use super::search::{self, Search};
use super::{core, cpu, headers};
use crate::raw;

/// llama.cpp, loaded with its CPU back end. It stays loaded until the process ends.
pub struct Runtime {
    tables: core::Tables,
    folder: Folder,
    manifest: Manifest,
    cpu_module: PathBuf,
    gpu_plans: OnceLock<Vec<ModulePlan>>,
    gpu_modules: OnceLock<Vec<Module>>,
}

/// Loads llama.cpp on the first call, and gives every call the same result.
///
/// The libraries come from `LLAMA_HIP_LIB_DIR`, else from the folder given to
/// [`set_library_dir`](crate::set_library_dir), else from beside the executable, else from the folder
/// that the build made. A program that carries them unpacks them if that is gone. No GPU module is
/// loaded, and nothing is printed.
pub fn runtime() -> Result<&'static Runtime, LoadError> {
    static RUNTIME: OnceLock<Result<Runtime, LoadError>> = OnceLock::new();
    RUNTIME
        .get_or_init(Runtime::load)
        .as_ref()
        .map_err(LoadError::clone)
}

impl Runtime {
    fn load() -> Result<Self, LoadError> {
        let record = search::embedded_record();
        let found = Search::of_process(record.as_ref()).run()?;
        let dir = &found.dir;
        let manifest = folder::read_manifest(dir).map_err(LoadError::unloadable)?;
        if let Some(manifest) = &manifest {
            cpu::check(manifest.cpu())?;
        }

        // A build from the user's own llama.cpp tree records that tree's version.
        let built_with = record.as_ref().and_then(|record| record.manifest.as_ref());
        let expected = built_with.map_or(pin::VERSION, Manifest::llama_cpp);
        // SAFETY: the folder is one that the build or the user chose, and no other thread can call
        // llama.cpp before this function returns.
        let (tables, version, cpu_module) = unsafe {
            let (tables, version) = core::load(dir, expected)?;
            let cpu_module = cpu::load_best(&tables.shim, dir, manifest.as_ref())?;
            (tables, version, cpu_module)
        };
        let manifest = manifest.unwrap_or_else(|| describe_plain_folder(dir, version));
        Ok(Self {
            tables,
            folder: found,
            manifest,
            cpu_module,
            gpu_plans: OnceLock::new(),
            gpu_modules: OnceLock::new(),
        })
    }

    /// The functions of `llama.h`.
    pub fn llama(&self) -> &raw::Llama {
        &self.tables.llama
    }

    /// The functions of the shim, which catch C++ exceptions.
    pub fn shim(&self) -> &raw::Shim {
        &self.tables.shim
    }

    /// The folder that the libraries were loaded from.
    pub fn dir(&self) -> &Path {
        &self.folder.dir
    }

    /// What that folder holds.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Loads the HIP and Vulkan modules and every other ggml back end in the folder, on the first call.
    ///
    /// # Safety
    /// The first call changes ggml's global registry, so no other call into llama.cpp may run
    /// during it.
    pub unsafe fn load_gpu_modules(&self) -> &[Module] {
        // SAFETY: passed on to the caller.
        unsafe { self.load_gpu_modules_unless(|_| None) }
    }
}

/// What llama-hip needs to try a module in another process first. Internal to the family.
#[doc(hidden)]
impl Runtime {
    pub fn cpu_module(&self) -> &Path {
        &self.cpu_module
    }

    /// Opens the library that a `feature` adds, and makes its table of functions with `bind`.
    ///
    /// # Safety
    /// `bind` must be for the library `stem`.
    pub unsafe fn open_extra<Table>(
        &self,
        stem: &str,
        feature: &str,
        bind: unsafe fn(libloading::Library) -> Result<Table, libloading::Error>,
    ) -> Result<Table, LoadError> {
        let path = self.dir().join(Os::HOST.file_name(stem));
        let unusable = |kind, problem| {
            let fix = format!("use libraries that this release built with its `{feature}` feature");
            LoadError::new(kind, format!("{} {problem}", path.display()), fix)
        };
        if !path.is_file() {
            return Err(unusable(LoadErrorKind::Unloadable, "is missing"));
        }
        // SAFETY: it is trusted as the core beside it is; the rest is passed on to the caller.
        unsafe { bind(headers::open_matching(self.dir(), stem)?) }
            .map_err(|_| unusable(LoadErrorKind::Mismatch, "is from another release"))
    }

    pub fn gpu_plans(&self) -> &[ModulePlan] {
        self.gpu_plans
            .get_or_init(|| gpu::plan_all(self.dir(), &self.manifest))
    }

    /// What loading them gave, once that has finished.
    pub fn tried_gpu_modules(&self) -> Option<&[Module]> {
        self.gpu_modules.get().map(Vec::as_slice)
    }

    /// A module for which `refusal` gives an error is not opened, and has that error.
    ///
    /// # Safety
    /// As for [`Self::load_gpu_modules`].
    pub unsafe fn load_gpu_modules_unless(
        &self,
        refusal: impl Fn(&ModulePlan) -> Option<Diagnostic>,
    ) -> &[Module] {
        // SAFETY: passed on to the caller.
        let load = |plan: &ModulePlan| unsafe { plan.load(self.shim(), refusal(plan)) };
        self.gpu_modules
            .get_or_init(|| self.gpu_plans().iter().map(load).collect())
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Runtime")
            .field("dir", &self.dir())
            .field("manifest", &self.manifest)
            .finish_non_exhaustive()
    }
}

fn describe_plain_folder(dir: &Path, llama_cpp: String) -> Manifest {
    let size = |stem| fs::metadata(dir.join(Os::HOST.file_name(stem))).map(|file| file.len());
    let hip = match size("ggml-hip") {
        Ok(_) => Hip::Unknown,
        Err(_) => Hip::Absent {
            reason: format!("{} holds no HIP module", dir.display()),
            fix: "unset LLAMA_HIP_LIB_DIR, and rebuild with GGML_VULKAN=on, or with ROCm and GGML_HIP=on".into(),
        },
    };
    let id = format!("{llama_cpp}-{:x}", size("llama").unwrap_or_default());
    let build = Build {
        llama_cpp,
        target: String::new(),
        cpu: Cpu::Unknown,
        hip,
        flags: Vec::new(),
        compilers: Vec::new(),
    };
    Manifest::new(id, build, folder::parts(dir, Os::HOST, None))
}
