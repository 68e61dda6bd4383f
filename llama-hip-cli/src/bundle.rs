use std::path::PathBuf;

use anyhow::Result;
use ggml_hip_sys::bundle::Bundle;
use indicatif::DecimalBytes;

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
}

pub fn run(args: Args) -> Result<()> {
    let report = Bundle::new(args.exe)
        .with_rocm(!args.no_rocm)
        .write(&args.out)?;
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
