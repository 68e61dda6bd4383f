//! Uses each model that a line of standard input names, and answers with one line of JSON.
//! Tests run it where they need a process that may die, or an environment of its own.
//!
//! `probe` only fetches. `probe FOLDER` also loads and runs each model, and imports into FOLDER.

use std::error::Error;
use std::ffi::OsStr;
use std::{env, fs, io};

use llama_hip::{Device, GenerateOptions, ModelOptions, Source};
use serde_json::json;

const PROMPT: &str = "Hello, 世界!\nThe cat is 12.";

fn main() -> io::Result<()> {
    let import_cache = env::args_os().nth(1);
    for name in io::stdin().lines() {
        let started = cpu_seconds();
        let outcome = match &import_cache {
            Some(cache) => run(&name?, cache),
            None => fetch(&name?),
        };
        let answer = json!({
            "outcome": outcome.map_err(|error| error.to_string()),
            "peak_bytes": peak_bytes(),
            "cpu_seconds": cpu_seconds().zip(started).map(|(now, started)| now - started),
        });
        println!("{answer}");
    }
    Ok(())
}

fn fetch(name: &str) -> Result<String, Box<dyn Error>> {
    Ok(Source::parse(name)?.fetch()?.display().to_string())
}

fn run(name: &str, import_cache: &OsStr) -> Result<String, Box<dyn Error>> {
    let path = Source::parse(name)?.import_cache(import_cache).fetch()?;
    let model = ModelOptions::new()
        .device(Device::Cpu)
        .threads(1)
        .load(path)?;
    if model.info().architecture() == "bert" {
        return Ok(format!("{:?}", model.embed([PROMPT])?.vectors));
    }
    let options = GenerateOptions::new().seed(1).max_tokens(3);
    let text = model.complete(PROMPT, &options)?.finish()?.text;
    Ok(text + &model.chat()?.send_with(PROMPT, &options)?.finish()?.text)
}

fn peak_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(
        kibibytes
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()?
            << 10,
    )
}

/// The user and system time in `/proc`, which counts in hundredths of a second.
fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
    ticks
        .map(|ticks| Some(ticks.parse::<f64>().ok()? / 100.0))
        .sum()
}
