//! Finds the folder of native libraries: `LLAMA_HIP_LIB_DIR`, else the one that the program named,
//! else beside the executable, else the run-time folder in the build record or a copy of those that
//! the program carries. The working directory is never searched.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::os::SHIM;
use ggml_hip_layout::record::Record;
use ggml_hip_layout::{Os, folder};

use super::embedded::{self, Folder};
use super::error::{LoadError, LoadErrorKind};
use super::private;

/// `None` once the search has begun without one.
static CHOSEN: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Names the folder of native libraries, for an installer that does not put them beside the executable.
///
/// Call it before anything loads them. `dir` is a copy of a bundle or of its `bin`. A relative path
/// starts at the executable's folder, and never at the working directory. `LLAMA_HIP_LIB_DIR` still
/// comes first.
///
/// It fails if the folder holds no libraries, or if another was named or searched for before.
pub fn set_library_dir(dir: impl AsRef<Path>) -> Result<(), LoadError> {
    let dir = folder::from_program(dir.as_ref()).map_err(LoadError::unloadable)?;
    let found = folder::within(&dir, Os::HOST).ok_or_else(|| {
        LoadError::new(
            LoadErrorKind::NotFound,
            format!("llama.cpp's libraries are not in {}", dir.display()),
            "install the program again, with the files of its bundle in that folder",
        )
    })?;
    if CHOSEN.get_or_init(|| Some(found.clone())).as_ref() == Some(&found) {
        return Ok(());
    }
    Err(LoadError::new(
        LoadErrorKind::Setting,
        format!(
            "it is too late to take the libraries from {}: their folder has been chosen",
            dir.display()
        ),
        "call `set_library_dir` once, at the start of `main`",
    ))
}

/// This program's own record.
pub(super) fn embedded_record() -> Option<Record> {
    // The optimiser must keep the text whole, as `llama-hip bundle` looks for it in the executable.
    Record::decode(std::hint::black_box(option_env!("LLAMA_HIP_BUILD_RECORD"))?.as_bytes())
}

/// What the search goes by.
#[derive(Default)]
pub(crate) struct Search<'a> {
    pub variable: Option<OsString>,
    pub chosen: Option<PathBuf>,
    pub executable: Option<PathBuf>,
    pub record: Option<&'a Record>,
    pub packs: &'a [u8],
    pub caches: Vec<PathBuf>,
}

impl<'a> Search<'a> {
    pub(super) fn of_process(record: Option<&'a Record>) -> Self {
        Self {
            variable: env::var_os("LLAMA_HIP_LIB_DIR"),
            chosen: CHOSEN.get_or_init(|| None).clone(),
            executable: env::current_exe().ok(),
            record,
            packs: embedded::PACKS,
            caches: embedded::caches(),
        }
    }

    pub fn run(&self) -> Result<Folder, LoadError> {
        if let Some(value) = self.variable.as_ref().filter(|value| !value.is_empty()) {
            return folder::named(value, Os::HOST)
                .map(Folder::hold)
                .map_err(|error| LoadError::new(LoadErrorKind::NotFound, error.cause, error.fix));
        } else if let Some(dir) = &self.chosen {
            return Ok(Folder::hold(dir.clone()));
        }

        let absolute = |dir: &Path| std::path::absolute(dir).ok();
        let beside = self.executable.as_deref().and_then(Path::parent);
        let beside = beside.and_then(absolute);
        // A path recorded on Windows has no root on Linux, where it would start at the working directory.
        let recorded = self.record.map(|record| record.dir.as_path());
        let recorded = recorded.filter(|dir| dir.has_root()).and_then(absolute);
        let holds_libraries = |dir: &&PathBuf| folder::holds_libraries(dir, Os::HOST);

        if self.packs.is_empty() {
            let candidates = Vec::from_iter(beside.into_iter().chain(recorded));
            return match candidates.iter().find(holds_libraries) {
                Some(dir) => Ok(Folder::hold(dir.clone())),
                None => Err(LoadError::not_found(&candidates, &self.rebuild_advice())),
            };
        }
        let bundle = beside.as_ref().filter(holds_libraries);
        match bundle.zip(self.executable.as_ref()) {
            Some((dir, program))
                if !private::may_be_planted(&dir.join(Os::HOST.file_name(SHIM)), program) =>
            {
                Ok(Folder::hold(dir.clone()))
            }
            _ => embedded::provide(self.packs, recorded.as_deref(), &self.caches),
        }
    }

    fn rebuild_advice(&self) -> String {
        let advice = "build the program again (`cargo build`, or `cargo install --force`)";
        let Some(record) = self.record else {
            return format!("{advice} for this system, without LLAMA_HIP_SKIP_BUILD");
        };
        match record.manifest.as_ref().and_then(Manifest::hip) {
            Some((targets, _)) => {
                let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
                format!("{advice} with GGML_GPU_TARGETS={}", targets.join(","))
            }
            None => advice.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_every_folder_gone_the_error_lists_them_and_says_how_to_rebuild() {
        let empty = tempfile::tempdir().unwrap();
        let record = Record {
            dir: empty.path().join("cache"),
            manifest: None,
        };
        let search = Search {
            variable: Some("".into()),
            executable: Some(empty.path().join("bin/app")),
            record: Some(&record),
            ..Search::default()
        };
        let error = search.run().unwrap_err();
        assert!(
            error.cause().contains("bin or ") && error.cause().ends_with("cache"),
            "{error}"
        );
        assert!(error.fix().contains("cargo build"), "{error}");

        let unbuilt = Search::default().run().unwrap_err();
        assert!(unbuilt.fix().contains("LLAMA_HIP_SKIP_BUILD"), "{unbuilt}");
    }
}
