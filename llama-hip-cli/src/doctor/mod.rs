//! `llama-hip doctor`. This process loads no native library, so it outlives whatever they do.

mod child;
mod findings;
mod probe;
mod text;

use std::time::Duration;

use anyhow::Result;
use rocm_locate::Host;
use serde::Serialize;

use self::findings::{Findings, SelfTest};
use crate::output;

/// Report the ROCm installs, the GPUs and this build, and test each GPU.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON object.
    #[arg(long)]
    json: bool,

    /// How long loading the libraries, and each GPU's test, may take.
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,

    /// Be the child process, and test the GPU with this index if one is given.
    #[arg(long, hide = true, value_name = "GPU")]
    probe: Option<Option<usize>>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    system: &'a rocm_locate::Report,
    #[serde(flatten)]
    findings: &'a Findings,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(gpu) = args.probe {
        probe::run(gpu);
        return Ok(());
    }
    let (system, limit) = (
        Host::current().with_blas_required(false).locate(),
        Duration::from_secs(args.timeout.into()),
    );
    if args.json {
        output::json(&Report {
            system: &system,
            findings: &examine(limit)?,
        })
    } else {
        output::write(system.to_string())?;
        output::write(examine(limit)?.to_string())
    }
}

fn examine(limit: Duration) -> Result<Findings> {
    let mut findings = child::probe(None, limit)?;
    // One process each, so that a GPU that crashes does not hide a good one.
    for device in &mut findings.devices {
        if device.problem.is_some() {
            continue;
        }
        let tested = child::probe(Some(device.index), limit)?;
        device.self_test = tested.failure.map_or(SelfTest::Passed, SelfTest::Failed);
        // BLAS loads more libraries when it first computes.
        if tested.rocm_libraries.len() > findings.rocm_libraries.len() {
            findings.rocm_libraries = tested.rocm_libraries;
        }
    }
    Ok(findings)
}
