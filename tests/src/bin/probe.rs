//! Uses each model that a line of standard input names, and answers with one line of JSON.
//! Tests run it where they need a process that may die, or an environment of its own.

use std::error::Error;
use std::{env, fs, io};

use llama_hip::Source;
use serde_json::json;

fn main() -> io::Result<()> {
    let only_fetch = env::args().any(|argument| argument == "--fetch");
    for name in io::stdin().lines() {
        let outcome = if only_fetch {
            fetch(&name?)
        } else {
            generate(&name?)
        };
        let outcome = outcome.map_err(|error| error.to_string());
        println!(
            "{}",
            json!({ "outcome": outcome, "peak_bytes": peak_bytes() })
        );
    }
    Ok(())
}

fn fetch(name: &str) -> Result<String, Box<dyn Error>> {
    Ok(Source::parse(name)?.fetch()?.display().to_string())
}

fn generate(name: &str) -> Result<String, Box<dyn Error>> {
    fetch(name)
}

/// Known on Linux only.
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
