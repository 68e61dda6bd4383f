//! Takes the core and the Vulkan module ready-built, where a release has them for this build.

pub mod index;
mod package;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use ggml_hip_layout::Os;
use ggml_hip_layout::c_runtime::{self, Versions};
use ggml_hip_layout::files::file_name;
use ggml_hip_layout::part::Role;

use self::index::{Index, Platform};
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::part::Part;
use crate::settings::{CpuMode, Mode, Settings};
use crate::source::Source;
use crate::target::Target;
use crate::{plan, tools};

/// The libraries of one part.
#[derive(Debug)]
pub struct Ready {
    pub products: Vec<(PathBuf, Role)>,
    /// The same files, compressed.
    pub packs: Vec<u8>,
    /// Stands in the manifest for the compilers.
    pub origin: String,
}

pub struct Prebuilt<'a> {
    env: &'a Env,
    crate_dir: &'a Path,
    index: Option<Index>,
    installed: &'a Versions,
    tell: &'a dyn Fn(&str),
    notes: RefCell<Vec<String>>,
}

/// What a ready-built part must agree with.
pub struct Wanted<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub source: &'a Source,
    pub cache: &'a Cache,
}

impl<'a> Prebuilt<'a> {
    /// `installed` is this machine's C and C++ runtime.
    pub fn open(env: &'a Env, installed: &'a Versions, tell: &'a dyn Fn(&str)) -> Result<Self> {
        let crate_dir = Path::new(env.get("CARGO_MANIFEST_DIR").unwrap_or_default());
        Ok(Self {
            env,
            crate_dir,
            index: index::read(crate_dir)?,
            installed,
            tell,
            notes: RefCell::default(),
        })
    }

    /// A part that the build needs. `None` if it must be compiled, and the user has then been told why.
    pub fn needed(&self, part: &Part, wanted: &Wanted<'_>) -> Result<Option<Ready>> {
        let title = if part.name == Part::CORE.name {
            "llama.cpp"
        } else {
            "the Vulkan module"
        };
        match self.get(part, wanted)? {
            Ok(ready) => return Ok(Some(ready)),
            Err(why) if wanted.settings.prebuilt == Mode::On => {
                return Err(Diagnostic::new(
                    format!("GGML_PREBUILT is on, but {title} cannot be taken ready-built: {why}"),
                    "correct that, or unset GGML_PREBUILT to build from source",
                ));
            }
            Err(why) => self.note(format!("{title} is built from source: {why}")),
        }
        Ok(None)
    }

    /// The Vulkan module as HIP's fall-back, which is not worth compiling.
    pub fn fallback(&self, wanted: &Wanted<'_>) -> Result<Option<Ready>> {
        let note = |why| self.note(format!("HIP gets no Vulkan module to fall back on: {why}"));
        Ok(self.get(Part::VULKAN, wanted)?.map_err(note).ok())
    }

    /// Why parts were not taken ready-built.
    pub fn notes(&self) -> Vec<String> {
        self.notes.borrow().clone()
    }

    /// Adds those reasons to a failure, since Cargo shows no warnings of a registry's crates.
    pub fn explain(&self, mut error: Diagnostic) -> Diagnostic {
        for note in self.notes.borrow().iter() {
            error.cause += &format!("\nnote: {note}");
        }
        error
    }

    fn note(&self, words: String) {
        // A checkout has none, which is no news.
        if self.index.is_some() {
            (self.tell)(&words);
            self.notes.borrow_mut().push(words);
        }
    }

    /// The inner error is why the part cannot be had.
    fn get(&self, part: &Part, wanted: &Wanted<'_>) -> Result<Result<Ready, String>> {
        let triple = &wanted.target.triple;
        let Some(index) = &self.index else {
            return Ok(Err("only the published crates list such libraries".into()));
        };
        let found = index.get(triple);
        let found = found.and_then(|platform| Some((platform, platform.packages.get(part.name)?)));
        let Some((platform, package)) = found else {
            return Ok(Err(format!(
                "there are no ready-built libraries for {triple}"
            )));
        };
        if let Some(why) = self.mismatch(part, platform, wanted)? {
            return Ok(Err(why));
        }
        let folder = match package.locate(self.env, self.crate_dir)? {
            Ok(folder) => folder,
            Err(why) => return Ok(Err(why)),
        };

        let mut ready = Ready {
            products: Vec::new(),
            packs: Vec::new(),
            origin: format!(
                "{} {}, ready-built with {}",
                package.name,
                package.version,
                platform.compilers.join("; ")
            ),
        };
        let extras = plan::extras(self.env).filter(|_| part.name == Part::CORE.name);
        for name in [part.name].into_iter().chain(extras) {
            let (pack, files) = package.unpack(name, &folder, wanted.cache)?;
            ready.packs.extend_from_slice(&pack);
            for file in files {
                let role = Role::of_library(&file_name(&file), Os::of_target(triple));
                let role = role.filter(|_| name == part.name);
                ready.products.push((file, role.unwrap_or(Role::OnDemand)));
            }
        }
        Ok(Ok(ready))
    }

    fn mismatch(
        &self,
        part: &Part,
        platform: &Platform,
        wanted: &Wanted<'_>,
    ) -> Result<Option<String>> {
        let Wanted {
            target,
            settings,
            source,
            ..
        } = wanted;
        let options = &settings.cmake;
        let option = options.keys().find(|name| part.takes(name, options));
        let compiler_variable = ["CC", "CXX", "CFLAGS", "CXXFLAGS"]
            .into_iter()
            .find_map(|variable| tools::target_setting(self.env, target, variable));
        // Another machine's runtime is not known here.
        let shortfall = c_runtime::shortfall(&platform.needs, self.installed);
        let shortfall = shortfall.filter(|_| !target.is_cross());

        Ok(Some(if settings.prebuilt == Mode::Off {
            "GGML_PREBUILT is off".into()
        } else if part.name == Part::CORE.name && settings.cpu == Some(CpuMode::Native) {
            "GGML_CPU is native, and the ready-built core is portable".into()
        } else if let Some(option) = option {
            format!("GGML_CMAKE_ARGS sets {option}")
        } else if let Some((name, _)) = compiler_variable {
            format!("{name} is set")
        } else if platform.sources != index::sources(self.crate_dir, source)? {
            "LLAMA_CPP_SRC or a patch of ggml-hip-sys has changed the sources".into()
        } else if let Some(shortfall) = shortfall {
            format!("the ready-built libraries need {shortfall}")
        } else {
            return Ok(None);
        }))
    }
}
