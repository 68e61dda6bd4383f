//! Copies a program and its native libraries into a folder that runs on another machine.
//!
//! ```no_run
//! let report = ggml_hip_sys::bundle::Bundle::new("target/release/app").write("dist")?;
//! for warning in report.warnings() {
//!     eprintln!("warning: {warning}");
//! }
//! # Ok::<(), ggml_hip_sys::bundle::Error>(())
//! ```

mod contents;
mod licenses;
mod report;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use self::contents::Contents;
pub use self::report::Report;
use crate::manifest::Manifest;
use crate::stage::binary::Binary;
use crate::stage::record::{MARKER, Record};
use crate::stage::{self, files, folder};

/// Why a bundle could not be made. It displays as the cause, then a line with the fix.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(
        "cannot read {0}: {1}\nfix: name the program's executable, such as target/release/NAME"
    )]
    Unreadable(PathBuf, std::io::Error),
    #[error(
        "{0} holds no build record\nfix: name a program that uses llama-hip, before any packer has compressed it"
    )]
    NoRecord(PathBuf),
    #[error(
        "the libraries of {program} are no longer in {dir}\nfix: build the program again on this machine"
    )]
    LibrariesGone { program: PathBuf, dir: PathBuf },
    #[error(
        "{0} has no manifest that says what it holds\nfix: build the program again without LLAMA_HIP_LIB_DIR"
    )]
    NoManifest(PathBuf),
    #[error(
        "{0} is in the way, and is no part of an earlier bundle\nfix: move it, or choose a new or empty folder"
    )]
    InTheWay(PathBuf),
    #[error(transparent)]
    Files(#[from] stage::Error),
}

/// A bundle that is yet to be written.
#[derive(Debug, Clone)]
#[must_use]
pub struct Bundle {
    program: PathBuf,
    with_rocm: bool,
}

impl Bundle {
    /// For this executable, which must have been built on this machine, for any target.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            with_rocm: true,
        }
    }

    /// Whether to include ROCm's libraries and kernels; the default is to. Without them, the
    /// program uses a GPU only where the same major version of ROCm is installed.
    pub fn with_rocm(self, with_rocm: bool) -> Self {
        Self { with_rocm, ..self }
    }

    /// Writes the bundle, with the executable in `out/bin`. It builds nothing.
    ///
    /// `out` must be new, empty or an earlier bundle, which is replaced once the new one is whole.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<Report, Error> {
        Ok(self.write_to(out.as_ref())?)
    }

    fn write_to(&self, out: &Path) -> Result<Report, Cause> {
        let out = out
            .canonicalize()
            .or_else(|_| std::path::absolute(out))
            .map_err(stage::Error::write(out))?;
        let (dir, manifest) = self.find_libraries()?;
        check_replaceable(&out)?;
        let contents = Contents::gather(&self.program, &dir, manifest, self.with_rocm)?;

        let parent = out.parent().unwrap_or(&out);
        let scratch = fs::create_dir_all(parent)
            .and_then(|()| {
                tempfile::Builder::new()
                    .prefix(".bundle")
                    .tempdir_in(parent)
            })
            .map_err(stage::Error::write(parent))?;
        let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
        for entry in &contents.files {
            let to = new.join(&entry.to);
            fs::create_dir_all(to.parent().unwrap_or(&new))
                .and_then(|()| files::copy(&entry.from, &to))
                .map_err(stage::Error::write(&out.join(&entry.to)))?;
        }
        folder::write_manifest(&new.join("bin"), &contents.manifest)?;
        let report = Report::write(&new, contents)?;

        if out.exists() {
            fs::rename(&out, &old).map_err(stage::Error::write(&out))?;
        }
        fs::rename(&new, &out).map_err(stage::Error::write(&out))?;
        Ok(report)
    }

    /// The folder that the program itself would load from, were no variable set.
    fn find_libraries(&self) -> Result<(PathBuf, Manifest), Cause> {
        let program = &self.program;
        let bytes = fs::read(program).map_err(|error| Cause::Unreadable(program.clone(), error))?;
        // The bare marker occurs too, in the code that reads the record.
        let record = memchr::memmem::find_iter(&bytes, MARKER)
            .find_map(|start| Record::decode(&bytes[start..]));
        let record = record.ok_or_else(|| Cause::NoRecord(program.clone()))?;

        let os = Binary::read(program)?.os;
        let beside = std::path::absolute(program)
            .ok()
            .and_then(|path| Some(path.parent()?.to_owned()));
        let dir = beside
            .into_iter()
            .chain([record.dir.clone()])
            .find(|dir| folder::holds_libraries(dir, os));
        let dir = dir.ok_or_else(|| Cause::LibrariesGone {
            program: program.clone(),
            dir: record.dir,
        })?;
        match folder::read_manifest(&dir)? {
            Some(manifest) => Ok((dir, manifest)),
            None => Err(Cause::NoManifest(dir)),
        }
    }
}

/// Refuses a folder that holds anything but the files of an earlier bundle, such as a model.
fn check_replaceable(out: &Path) -> Result<(), Cause> {
    if out.is_file() {
        return Err(Cause::InTheWay(out.into()));
    }
    let ours: HashSet<_> = Report::files_in(out).into_iter().collect();
    match files::tree(out, Path::new(""))
        .into_iter()
        .find(|file| !ours.contains(&file.to))
    {
        Some(file) => Err(Cause::InTheWay(file.from)),
        None => Ok(()),
    }
}
