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

use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::error::cannot_write;
use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::record::{MARKER, Record};
use ggml_hip_layout::scratch::Scratch;
use ggml_hip_layout::{Diagnostic, files, folder};

use self::contents::Contents;
pub use self::report::Report;

/// Why a bundle could not be made. It displays as the cause, then a line with the fix.
#[derive(Debug)]
pub struct Error(Diagnostic);

impl Error {
    /// What went wrong.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What to do about it.
    pub fn fix(&self) -> &str {
        &self.0.fix
    }
}

ggml_hip_layout::error_like_diagnostic!(Error, 0);

/// A bundle that is yet to be written.
#[derive(Debug, Clone)]
#[must_use]
pub struct Bundle {
    program: PathBuf,
    with_rocm: bool,
    extra_files: Vec<(PathBuf, PathBuf)>,
}

impl Bundle {
    /// For this executable, which must have been built on this machine, for any target.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            with_rocm: true,
            extra_files: Vec::new(),
        }
    }

    /// Whether to include ROCm's libraries and kernels; the default is to. Without them, the
    /// program uses a GPU only where the same major version of ROCm is installed.
    pub fn with_rocm(self, with_rocm: bool) -> Self {
        Self { with_rocm, ..self }
    }

    /// Takes a file along, such as a model. `to` is its path inside the bundle.
    pub fn with_file(mut self, from: impl Into<PathBuf>, to: impl Into<PathBuf>) -> Self {
        self.extra_files.push((from.into(), to.into()));
        self
    }

    /// Writes the bundle, with the executable in `out/bin`. It builds nothing.
    ///
    /// `out` must be new, empty or an earlier bundle, which is replaced once the new one is whole.
    pub fn write(&self, out: impl AsRef<Path>) -> Result<Report, Error> {
        self.write_to(out.as_ref()).map_err(Error)
    }

    fn write_to(&self, out: &Path) -> Result<Report, Diagnostic> {
        let out = out
            .canonicalize()
            .or_else(|_| std::path::absolute(out))
            .map_err(cannot_write(out))?;
        let (dir, manifest) = self.find_libraries()?;
        check_replaceable(&out)?;
        let mut contents = Contents::gather(&self.program, &dir, manifest, self.with_rocm)?;
        for (from, to) in &self.extra_files {
            contents.add_extra(from, to)?;
        }

        let parent = out.parent().unwrap_or(&out);
        let scratch = fs::create_dir_all(parent)
            .and_then(|()| Scratch::folder(parent))
            .map_err(cannot_write(parent))?;
        let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
        for entry in &contents.files {
            let to = new.join(&entry.to);
            fs::create_dir_all(to.parent().unwrap_or(&new))
                .and_then(|()| files::copy(&entry.from, &to))
                .map_err(cannot_write(&out.join(&entry.to)))?;
        }
        folder::write_manifest(&new.join("bin"), &contents.manifest)?;
        let report = Report::write(&new, contents)?;

        if out.exists() {
            files::rename(&out, &old).map_err(cannot_write(&out))?;
        }
        files::rename(&new, &out)
            .inspect_err(|_| drop(files::rename(&old, &out)))
            .map_err(cannot_write(&out))?;
        Ok(report)
    }

    /// The folder that the program itself would load from, were no variable set.
    fn find_libraries(&self) -> Result<(PathBuf, Manifest), Diagnostic> {
        let program = &self.program;
        let bytes = fs::read(program).map_err(|error| {
            Diagnostic::new(
                format!("cannot read {}: {error}", program.display()),
                "name the program's executable, such as target/release/NAME",
            )
        })?;
        // The bare marker occurs too, in the code that reads the record.
        let record = memchr::memmem::find_iter(&bytes, MARKER)
            .find_map(|start| Record::decode(&bytes[start..]));
        let record = record.ok_or_else(|| {
            Diagnostic::new(
                format!("{} holds no build record", program.display()),
                "name a program that uses llama-hip, before any packer has compressed it",
            )
        })?;

        let os = Binary::read(program)?.os;
        let beside = std::path::absolute(program)
            .ok()
            .and_then(|path| Some(path.parent()?.to_owned()));
        let dir = beside
            .into_iter()
            .chain([record.dir.clone()])
            .find(|dir| folder::holds_libraries(dir, os));
        let dir = dir.ok_or_else(|| {
            Diagnostic::new(
                format!(
                    "the libraries of {} are no longer in {}",
                    program.display(),
                    record.dir.display()
                ),
                "build the program again on this machine",
            )
        })?;
        match folder::read_manifest(&dir)? {
            Some(manifest) => Ok((dir, manifest)),
            None => Err(Diagnostic::new(
                format!("{} has no manifest that says what it holds", dir.display()),
                "build the program again without LLAMA_HIP_LIB_DIR",
            )),
        }
    }
}

/// Refuses a folder that holds anything but the files of an earlier bundle, such as a model.
fn check_replaceable(out: &Path) -> Result<(), Diagnostic> {
    let in_the_way = |path: &Path| {
        Diagnostic::new(
            format!(
                "{} is in the way, and is no part of an earlier bundle",
                path.display()
            ),
            "move it, or choose a new or empty folder",
        )
    };
    if out.is_file() {
        return Err(in_the_way(out));
    }
    let ours: HashSet<_> = Report::files_in(out).into_iter().collect();
    match files::tree(out, Path::new(""))
        .into_iter()
        .find(|file| !ours.contains(&file.to))
    {
        Some(file) => Err(in_the_way(&file.from)),
        None => Ok(()),
    }
}
