//! `llama-hip doctor`. This process loads no native library, so it outlives whatever they do.

mod child;
mod findings;
mod pool;
mod probe;
mod report;
mod settings;
mod text;

use std::time::Duration;

use anyhow::Result;
use rocm_locate::Host;
use serde::Serialize;

use self::findings::{Findings, SelfTest};
use self::pool::{Pool, Question};
use self::probe::Task;
use crate::output;

/// Report the ROCm installs, the GPUs and this build, and test each GPU.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON object.
    #[arg(long)]
    json: bool,

    /// Measure each GPU too, and print one block for a bug report, without your name or home folder.
    #[arg(long, conflicts_with = "json")]
    report: bool,

    /// How long loading the libraries, and each GPU's test, may take.
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,

    #[command(flatten)]
    question: Question,

    /// Be the child process.
    #[arg(long, hide = true, value_name = "TASK", value_parser = |text: &str| serde_json::from_str::<Task>(text))]
    probe: Option<Task>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    system: &'a rocm_locate::Report,
    #[serde(flatten)]
    findings: &'a Findings,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(task) = args.probe {
        probe::run(task);
        return Ok(());
    }
    let (system, limit) = (
        Host::current().with_blas_required(false).locate(),
        Duration::from_secs(args.timeout.into()),
    );
    if args.json {
        let findings = &Findings {
            pool: ask(args.question, limit)?,
            ..examine(limit, false)?
        };
        output::json(&Report {
            system: &system,
            findings,
        })
    } else if args.report {
        output::write(report::write(&system, &examine(limit, true)?))
    } else {
        output::write(system.to_string())?;
        output::write(examine(limit, false)?.to_string())?;
        output::write(ask(args.question, limit)?.unwrap_or_default().to_string())
    }
}

fn ask(question: Question, limit: Duration) -> Result<Option<Pool>> {
    if !question.is_asked() {
        return Ok(None);
    }
    let findings = child::probe(Task::Pool(question), limit)?;
    let mut pool = findings.pool.unwrap_or_default();
    pool.problem = pool
        .problem
        .or(findings.failure.map(|failure| failure.problem));
    Ok(Some(pool))
}

fn examine(limit: Duration, measures_speed: bool) -> Result<Findings> {
    let mut findings = child::probe(Task::List, limit)?;
    // One process each, so that a GPU that crashes does not hide a good one.
    for device in &mut findings.devices {
        if device.problem.is_some() {
            continue;
        }
        let tested = child::probe(Task::Test(device.index), limit)?;
        device.self_test = tested.failure.map_or(SelfTest::Passed, SelfTest::Failed);
        // BLAS loads more libraries when it first computes.
        if tested.rocm_libraries.len() > findings.rocm_libraries.len() {
            findings.rocm_libraries = tested.rocm_libraries;
        }
    }
    if findings.build.is_some() {
        add_verdicts(
            &mut findings,
            child::probe(Task::Qualify { measures_speed }, limit)?,
        );
    }
    Ok(findings)
}

fn add_verdicts(findings: &mut Findings, qualified: Findings) {
    findings.vulkan_drivers = qualified.vulkan_drivers;
    findings.driver_settings = qualified.driver_settings;
    findings.cpu_reason = qualified.cpu_reason.or(findings.cpu_reason.take());
    if findings.failure.is_some() {
        // What a program has left, once the module that failed is kept out.
        findings.devices = qualified.devices;
        findings.build = qualified.build.or(findings.build.take());
        return;
    }
    findings.failure = qualified.failure;
    for (device, checked) in findings.devices.iter_mut().zip(qualified.devices) {
        device.backends = checked.backends;
    }
}
