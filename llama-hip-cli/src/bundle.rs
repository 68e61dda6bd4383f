use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ggml_hip_sys::bundle::Bundle;
use indicatif::DecimalBytes;

use llama_hip::{Found, Source};

use crate::flags::{fetch, title};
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
    for name in &args.model {
        let files = model_files(name)?;
        tracing::info!("the model is {}", args.out.join(&files[0].1).display());
        bundle = files
            .into_iter()
            .fold(bundle, |bundle, (from, to)| bundle.with_file(from, to));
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

/// Each with its place in the bundle, the one to load first. A projector gets the name by which it is found.
fn model_files(name: &OsStr) -> Result<Vec<(PathBuf, PathBuf)>> {
    let source = Source::parse(name)?;
    fetch(&source)?;
    let Found {
        parts, projector, ..
    } = source.find()?;
    let place = |part: &Path| match part
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("gguf"))
    {
        true => Path::new("models").join(part.file_name().unwrap_or_default()),
        // Ollama's files are named for their hashes.
        false => Path::new("models")
            .join(title(name).replace(|it: char| !it.is_alphanumeric(), "-") + ".gguf"),
    };
    let beside = place(&parts[0])
        .with_extension("")
        .with_extension("mmproj.gguf");
    let placed = parts.iter().map(|part| (part.clone(), place(part)));
    Ok(placed
        .chain(projector.map(|projector| (projector, beside)))
        .collect())
}
