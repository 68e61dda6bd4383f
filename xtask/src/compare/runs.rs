//! One turn of each program.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::args::Args;
use super::programs::Programs;
use super::results::{Results, Side};
use super::summary::rates;
use crate::server::Server;
use crate::util;

const GENERATED: usize = 128;
/// What each of many streams has read before it generates; `bench` uses the same.
const STREAM_DEPTH: usize = 128;
const POLL: Duration = Duration::from_millis(100);

pub fn round(number: usize, programs: &Programs, args: &Args, results: &mut Results) -> Result<()> {
    let repetitions = args.repetitions.to_string();
    let with_model = |program: &Path| programs.upstream(program, &args.model);
    let repeated = |program: &Path| {
        let mut command = with_model(program);
        command.args(["-o", "json", "-r", &repetitions]);
        command.args(args.rpc.iter().flat_map(|servers| ["--rpc", servers]));
        command
    };

    // A machine's speed drifts, so the two sides run right beside each other, and take turns to go first.
    let upstream = |threads: &str| measure(repeated(&programs.llama_bench).args(["-t", threads]));
    let early = (results.threads().filter(|_| number.is_multiple_of(2))).map(|it| upstream(&it));
    let no_key = args.rpc.iter().flat_map(|_| ["--rpc-auth", "off"]);
    let (ours, peak) = measure(repeated(&programs.bench).args(no_key))?;
    results.add(Side::Ours, &ours, peak);
    results.describe(&ours[0]);
    let threads = ours[0]["n_threads"].to_string();
    let (theirs, peak) = early.unwrap_or_else(|| upstream(&threads))?;
    results.add(Side::Upstream, &theirs, peak);
    let device = |run: &Value| {
        run[0]["gpu_info"]
            .as_str()
            .is_some_and(|name| !name.is_empty())
    };
    ensure!(
        device(&ours) == device(&theirs) || args.rpc.is_some(),
        "only one side found a GPU\nfix: run `llama-hip doctor`, and put ROCm's libraries on the library path for llama-bench"
    );

    let sides = match (args.peer, number % 2) {
        (false, _) => &[Side::Ours][..],
        (true, 0) => &[Side::Peer, Side::Ours],
        (true, _) => &[Side::Ours, Side::Peer],
    };
    for case in &args.cases {
        for &side in sides {
            let run = if side == Side::Ours {
                measure(repeated(&programs.bench).args(["-p", "0", "--real", case]))?
            } else {
                let settings = [&threads, &GENERATED.to_string(), &repetitions, case];
                measure(Command::new(&programs.peer).arg(&args.model).args(settings))?
            };
            results.add_generation(side, &run.0);
        }
    }

    for file in &args.replay {
        let alone = ["-p", "0", "-n", "0", "--replay"];
        let (run, _) = measure(repeated(&programs.bench).args(alone).arg(file))?;
        let name = run[0]["test"].as_str().context("bench replayed nothing")?;
        results.extend(Side::Ours, name, rates(&run[0]));
        results.extend(Side::Other("--speculate off"), name, rates(&run[1]));
    }

    for &streams in &args.streams {
        let server = Server::start(
            Command::new(&programs.server)
                .arg("serve")
                .arg(&args.model)
                .arg("--speculate=off")
                .arg(format!("--parallel={streams}"))
                .arg(format!("--ctx={}", STREAM_DEPTH + GENERATED)),
        )?;
        let run = measure(
            repeated(&programs.bench)
                .args(["-p", "0", "--server", &server.address, "--streams"])
                .arg(streams.to_string()),
        )?
        .0;
        drop(server);
        results.add_generation(Side::Ours, &run);

        // The first of them is the warm-up.
        let counts = vec![streams.to_string(); args.repetitions + 1].join(",");
        let lines = util::output(
            with_model(&programs.batched_bench)
                .args(["--output-format", "jsonl", "-npl", &counts, "-t", &threads])
                .args([
                    "-npp".to_owned(),
                    STREAM_DEPTH.to_string(),
                    "-ntg".to_owned(),
                    GENERATED.to_string(),
                    "-c".to_owned(),
                    (streams * (STREAM_DEPTH + GENERATED)).to_string(),
                ]),
        )?;
        let rates = lines
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok()?["speed_tg"].as_f64());
        results.extend(Side::Upstream, &format!("streams{streams}"), rates.skip(1));
    }
    Ok(())
}

/// A program's JSON and, on Linux, its peak resident memory in MiB.
fn measure(command: &mut Command) -> Result<(Value, Option<f64>)> {
    let mut child = command
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let mut stdout = child.stdout.take().context("the output is not piped")?;
    let reader = std::thread::spawn(move || {
        let mut text = String::new();
        stdout.read_to_string(&mut text).map(|_| text)
    });
    let mut peak = None;
    while child.try_wait()?.is_none() {
        peak = peak_mebibytes(child.id()).or(peak);
        std::thread::sleep(POLL);
    }
    ensure!(
        child.wait()?.success(),
        "{:?} failed",
        command.get_program()
    );
    let text = reader.join().ok().context("the output was lost")??;
    Ok((serde_json::from_str(&text)?, peak))
}

fn peak_mebibytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<f64>().ok()? / 1024.0)
}
