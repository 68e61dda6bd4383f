use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ggml_hip_sys::bundle::Bundle;
use indicatif::DecimalBytes;
use llama_hip::{Found, Source};
use llama_hip_models::bundled::{self, Entry};
use tempfile::TempDir;

use crate::flags::{fetch, lookup, title};
use crate::output;

/// Copy a program and its libraries into a folder that runs on another machine.
///
/// It builds nothing. Build with GGML_CPU=portable for a bundle that runs on any processor.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An executable that uses llama-hip, built on this machine.
    exe: PathBuf,

    /// The folder to write: new, empty or an earlier bundle. The executable is DIR/bin/NAME.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Leave ROCm out, for machines that have it installed.
    #[arg(long)]
    no_rocm: bool,

    /// A model to take along, into DIR/models; may be repeated.
    #[arg(long, value_name = "MODEL")]
    model: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let mut bundle = Bundle::new(args.exe).with_rocm(!args.no_rocm);
    let mut entries = Vec::new();
    for name in &args.model {
        let source = lookup(name)?;
        fetch(&source)?;
        let found = source.find()?;
        let files = model_files(name, &found);
        // The program may have the name as it was typed, or in full.
        let names = BTreeSet::from([Source::parse(name)?.to_string(), source.to_string()]);
        entries.extend(names.into_iter().map(|name| Entry {
            name,
            file: files[0].1.file_name().unwrap_or_default().into(),
            defaults: found.info.defaults().clone(),
        }));
        tracing::info!("the model is {}", args.out.join(&files[0].1).display());
        bundle = files
            .into_iter()
            .fold(bundle, |bundle, (from, to)| bundle.with_file(from, to));
    }
    let list = (!entries.is_empty())
        .then(|| write_list(&entries))
        .transpose()?;
    if let Some(folder) = &list {
        let to = Path::new(bundled::FOLDER).join(bundled::FILE_NAME);
        bundle = bundle.with_file(folder.path().join(bundled::FILE_NAME), to);
    }
    let report = bundle.write(&args.out)?;
    for warning in report.warnings() {
        tracing::warn!("{warning}");
    }
    tracing::info!(
        "bundled {}; BUILD_INFO.txt says what the other machine needs",
        DecimalBytes(report.size())
    );
    let program = args.out.join(report.program());
    output::write([program.as_os_str().as_encoded_bytes(), b"\n"].concat())
}

/// In a folder, since a temporary file's private permissions would go into the bundle with it.
fn write_list(entries: &[Entry]) -> Result<TempDir> {
    let folder = TempDir::new()?;
    fs::write(
        folder.path().join(bundled::FILE_NAME),
        bundled::list(entries)?,
    )?;
    Ok(folder)
}

/// Each with its place in the bundle, the one to load first. A projector and a draft head get the names by which they are found.
fn model_files(name: &OsStr, found: &Found) -> Vec<(PathBuf, PathBuf)> {
    let Found {
        parts, projector, ..
    } = found;
    let place = |part: &Path| match part
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("gguf"))
    {
        true => Path::new(bundled::FOLDER).join(part.file_name().unwrap_or_default()),
        // Ollama's files are named for their hashes.
        false => Path::new(bundled::FOLDER)
            .join(title(name).replace(|it: char| !it.is_alphanumeric(), "-") + ".gguf"),
    };
    let first = place(&parts[0]);
    let beside = first.with_extension("").with_extension("mmproj.gguf");
    let stem = first.file_stem().unwrap_or_default().to_string_lossy();
    let head = format!(
        "mtp-{}.gguf",
        stem.split("-00001-of-").next().unwrap_or(&stem)
    );
    let placed = parts.iter().map(|part| (part.clone(), place(part)));
    placed
        .chain(
            llama_hip_models::draft_head_of(&parts[0])
                .map(|file| (file, first.with_file_name(head))),
        )
        .chain(projector.clone().map(|projector| (projector, beside)))
        .collect()
}
