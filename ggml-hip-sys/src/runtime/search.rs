//! Finds the folder of native libraries: `LLAMA_HIP_LIB_DIR`, else beside the executable, else the
//! run-time folder in the build record. The working directory is never searched.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::record::Record;
use ggml_hip_layout::{Os, folder};

use super::error::{LoadError, LoadErrorKind};

/// This program's own record.
pub(super) fn embedded_record() -> Option<Record> {
    // The optimiser must keep the text whole, as `llama-hip bundle` looks for it in the executable.
    Record::decode(std::hint::black_box(option_env!("LLAMA_HIP_BUILD_RECORD"))?.as_bytes())
}

pub(super) fn library_dir(
    named: Option<&OsStr>,
    executable: Option<&Path>,
    record: Option<&Record>,
) -> Result<PathBuf, LoadError> {
    if let Some(value) = named.filter(|value| !value.is_empty()) {
        return folder::named(value, Os::HOST)
            .map_err(|error| LoadError::new(LoadErrorKind::NotFound, error.cause, error.fix));
    }
    let recorded = record.map(|record| record.dir.as_path());
    // A path recorded on Windows has no root on Linux, where it would start at the working directory.
    let candidates = [
        executable.and_then(Path::parent),
        recorded.filter(|dir| dir.has_root()),
    ];
    let candidates: Vec<_> = candidates
        .into_iter()
        .flatten()
        .flat_map(std::path::absolute)
        .collect();
    match candidates
        .iter()
        .find(|dir| folder::holds_libraries(dir, Os::HOST))
    {
        Some(dir) => Ok(dir.clone()),
        None => Err(LoadError::not_found(&candidates, &rebuild_advice(record))),
    }
}

fn rebuild_advice(record: Option<&Record>) -> String {
    let advice = "build the program again (`cargo build`, or `cargo install --force`)";
    match record
        .and_then(|record| record.manifest.as_ref())
        .and_then(Manifest::hip)
    {
        Some((targets, _)) => {
            let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
            format!("{advice} with GGML_GPU_TARGETS={}", targets.join(","))
        }
        None => advice.into(),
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
        let error = library_dir(
            Some("".as_ref()),
            Some(&empty.path().join("bin/app")),
            Some(&record),
        )
        .unwrap_err();
        assert!(
            error.cause().contains("bin or ") && error.cause().ends_with("cache"),
            "{error}"
        );
        assert!(error.fix().contains("cargo build"), "{error}");
    }
}
