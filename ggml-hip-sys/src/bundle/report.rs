//! `BUILD_INFO.txt` and `BUILD_INFO.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use ggml_hip_layout::error::{cannot_read, cannot_write};
use ggml_hip_layout::files::{self, hex, slashed};
use ggml_hip_layout::manifest::{Cpu, Hip, Manifest};
use ggml_hip_layout::{Diagnostic, c_runtime};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::contents::Contents;

const TEXT: &str = "BUILD_INFO.txt";
const JSON: &str = "BUILD_INFO.json";

/// What a bundle holds and needs. It displays as `BUILD_INFO.txt`, and serialises as `BUILD_INFO.json`.
#[derive(Debug, Serialize)]
pub struct Report {
    format: u32,
    program: String,
    build: Manifest,
    needs: Needs,
    warnings: Vec<String>,
    files: Vec<Listed>,
}

/// What the other machine must have.
#[derive(Debug, Serialize)]
struct Needs {
    /// The oldest version that will do of `glibc`, `glibcxx` and `cxxabi`.
    versions: BTreeMap<String, String>,
    libraries: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Listed {
    path: String,
    size: u64,
    sha256: String,
}

impl Report {
    /// Describes the finished folder `dir`, and puts both files in it.
    pub(super) fn write(dir: &Path, contents: Contents) -> Result<Self, Diagnostic> {
        let mut files = Vec::new();
        for file in files::tree(dir, Path::new("")) {
            let (size, sha256) = hash(&file.from).map_err(cannot_read(&file.from))?;
            files.push(Listed {
                path: slashed(&file.to),
                size,
                sha256,
            });
        }
        let report = Self {
            format: 1,
            program: contents
                .files
                .first()
                .map(|program| slashed(&program.to))
                .unwrap_or_default(),
            build: contents.manifest,
            needs: Needs {
                versions: c_runtime::newest(&contents.symbol_versions),
                libraries: contents.system_libraries,
            },
            warnings: contents
                .warnings
                .iter()
                .map(Diagnostic::to_string)
                .collect(),
            files,
        };
        let write = |name, text: io::Result<String>| {
            let path = dir.join(name);
            text.and_then(|text| fs::write(&path, text))
                .map_err(cannot_write(&path))
        };
        write(
            JSON,
            serde_json::to_string_pretty(&report).map_err(io::Error::from),
        )?;
        write(TEXT, Ok(report.to_string()))?;
        Ok(report)
    }

    /// The files of the bundle in `dir`, or none if there is no bundle.
    pub(super) fn files_in(dir: &Path) -> Vec<PathBuf> {
        #[derive(Deserialize)]
        struct Earlier {
            files: Vec<Listed>,
        }
        let earlier = fs::read(dir.join(JSON))
            .ok()
            .and_then(|json| serde_json::from_slice::<Earlier>(&json).ok());
        let paths = |Earlier { files }| {
            files
                .into_iter()
                .map(|file| file.path)
                .chain([TEXT, JSON].map(String::from))
        };
        earlier
            .into_iter()
            .flat_map(paths)
            .map(PathBuf::from)
            .collect()
    }

    /// The executable's path inside the bundle.
    pub fn program(&self) -> &Path {
        Path::new(&self.program)
    }

    /// The size of the bundle in bytes, apart from this report.
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// What may keep the bundle from working elsewhere: each a cause, then a line with the fix.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let build = &self.build.build;
        let mut row = |name: &str, value: &str| writeln!(out, "{name:<12}{value}");
        row("Program", &self.program)?;
        row("Build", self.build.id())?;
        row("Platform", &build.target)?;
        row("llama.cpp", &build.llama_cpp)?;
        match &build.cpu {
            Cpu::Native { features } if features.is_empty() => {
                row("CPU", "the platform's baseline")?
            }
            Cpu::Native { features } => row("CPU", &format!("needs {}", features.join(" ")))?,
            _ => row("CPU", "portable")?,
        }
        match &build.hip {
            Hip::Built {
                targets,
                rocm,
                blas,
            } => {
                let place = if rocm.library_dirs.is_empty() {
                    "not included"
                } else {
                    "included"
                };
                row(
                    "GPU targets",
                    &targets
                        .iter()
                        .map(ToString::to_string)
                        .collect::<Vec<_>>()
                        .join(" "),
                )?;
                row(
                    "ROCm",
                    &format!(
                        "{}, {place}",
                        rocm.version.as_deref().unwrap_or("unknown version")
                    ),
                )?;
                (blas.iter()).try_for_each(|blas| row("BLAS", &blas.to_string()))?;
            }
            Hip::Absent { .. } | Hip::Unknown => row("GPU targets", "none")?,
        }
        build
            .compilers
            .iter()
            .try_for_each(|compiler| row("Compiler", compiler))?;

        let versions = self
            .needs
            .versions
            .iter()
            .map(|(name, version)| format!("{name} {version} or later"));
        section(
            out,
            "Needs from the system",
            versions.chain(self.needs.libraries.iter().cloned()),
        )?;
        section(
            out,
            "Warnings",
            self.warnings.iter().flat_map(|warning| warning.lines()),
        )?;
        section(out, "Build flags", &build.flags)?;
        let files = self
            .files
            .iter()
            .map(|Listed { path, size, sha256 }| format!("{sha256} {size:>11} {path}"));
        section(out, "Files: SHA-256, bytes, path", files)
    }
}

fn section(
    out: &mut fmt::Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item: fmt::Display>,
) -> fmt::Result {
    for (index, line) in lines.into_iter().enumerate() {
        if index == 0 {
            writeln!(out, "\n{title}")?;
        }
        writeln!(out, "  {line}")?;
    }
    Ok(())
}

fn hash(path: &Path) -> io::Result<(u64, String)> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let (mut hash, mut size) = (Sha256::new(), 0);
    loop {
        let block = file.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok((size, hex(&hash.finalize())));
        }
        hash.update(block);
        file.consume(length);
        size += length as u64;
    }
}
