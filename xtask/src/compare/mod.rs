//! Runs `bench` in turn with the pinned tree's own benchmarks. docs/performance.md has the method.

mod agents;
mod args;
pub mod blas;
mod figure;
mod programs;
mod results;
mod runs;
mod summary;
mod throughput;
mod workloads;

use anyhow::Result;

pub use self::args::Args;
use self::programs::Programs;
pub use self::programs::upstream_programs;
use self::results::Results;

pub fn run(mut args: Args) -> Result<()> {
    args.streams
        .retain(|&streams| streams > 0 && args.rpc.is_none());
    let programs = match &args.programs {
        Some(folder) => Programs::in_folder(folder),
        None => Programs::build(&args)?,
    };
    let mut results = Results::default();
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        if args.agents.is_empty() {
            runs::round(round, &programs, &args, &mut results)?;
        } else {
            agents::round(round, &programs, &args, &mut results)?;
        }
    }
    println!(
        "{}",
        if args.json {
            format!("{:#}", results.to_json())
        } else {
            results.to_table()
        }
    );
    Ok(())
}
