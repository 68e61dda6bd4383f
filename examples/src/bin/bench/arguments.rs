//! The command line. llama-bench's flags have one dash and several letters, which clap cannot parse.

use std::str::FromStr;

use llama_hip::ModelOptions;

use crate::cases;
use crate::recording::Recording;

pub const USAGE: &str = "\
usage: bench -m MODEL [OPTION]...
  -p N,...           prompt sizes (512)
  -n N,...           generation lengths (128)
  -ngl N             layers on the GPU (as many as fit)
  -t N               threads (the physical cores)
  -fa on|off|auto    flash attention (auto)
  --rpc HOST:PORT,.. also use these RPC servers
  --rpc-auth off     use no key with them, as llama-bench does
  -r N               repetitions (5)
  -o md|json         the output's form (md)
  --real CASE,...    real generation in place of tg: default, top-p, penalties, json-string, json-keys
  --real all         every case, and tg too
  --streams N,...    that many requests at once through an engine
  --server HOST:PORT the same requests to a running `llama-hip serve`
  --replay FILE      the tokens of a `llama-hip run --json`, with speculation on and off
  --logits N         instead: print the logits after a prompt of N tokens, as JSON
  --cycles N         instead: load, generate and drop N times, and report the memory";

pub struct Arguments {
    pub model: String,
    pub options: ModelOptions,
    pub prompts: Vec<usize>,
    pub generations: Vec<usize>,
    pub repetitions: usize,
    pub json: bool,
    pub unsampled: bool,
    pub cases: Vec<String>,
    pub streams: Vec<usize>,
    pub server: Option<String>,
    pub replays: Vec<Recording>,
    pub logits: usize,
    pub cycles: usize,
}

impl Arguments {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, String> {
        let mut parsed = Self {
            model: String::new(),
            options: ModelOptions::new(),
            prompts: vec![512],
            generations: vec![128],
            repetitions: 5,
            json: false,
            unsampled: true,
            cases: Vec::new(),
            streams: Vec::new(),
            server: None,
            replays: Vec::new(),
            logits: 0,
            cycles: 0,
        };
        while let Some(flag) = words.next() {
            let value = words
                .next()
                .ok_or_else(|| format!("{flag} needs a value"))?;
            match (flag.as_str(), value.as_str()) {
                ("-m" | "--model", _) => parsed.model = value,
                ("-p" | "--n-prompt", _) => parsed.prompts = sizes(&value)?,
                ("-n" | "--n-gen", _) => parsed.generations = sizes(&value)?,
                ("-ngl" | "--n-gpu-layers", "-1") => {
                    parsed.options = parsed.options.gpu_layers(usize::MAX)
                }
                ("-ngl" | "--n-gpu-layers", _) => {
                    parsed.options = parsed.options.gpu_layers(number(&value)?)
                }
                ("-t" | "--threads", _) => parsed.options = parsed.options.threads(number(&value)?),
                ("-rpc" | "--rpc", _) => parsed.options = parsed.options.rpc(value.split(',')),
                ("--rpc-auth", "off") => {
                    parsed.options = parsed.options.rpc_auth(llama_hip::RpcAuth::Off)
                }
                ("-fa" | "--flash-attn", "auto") => {}
                ("-fa" | "--flash-attn", "on" | "1" | "off" | "0") => {
                    parsed.options = parsed
                        .options
                        .flash_attention(matches!(&*value, "on" | "1"))
                }
                ("-r" | "--repetitions", _) => {
                    parsed.repetitions = number::<std::num::NonZeroUsize>(&value)?.get()
                }
                ("-o" | "--output", "md" | "json") => parsed.json = value == "json",
                ("--real", "all") => parsed.cases = cases::NAMES.map(String::from).into(),
                ("--real", _) if value.split(',').all(|case| cases::NAMES.contains(&case)) => {
                    parsed.unsampled = false;
                    parsed.cases = value.split(',').map(String::from).collect()
                }
                ("--streams", _) => parsed.streams = sizes(&value)?,
                ("--server", _) => parsed.server = Some(value),
                ("--replay", _) => parsed
                    .replays
                    .push(Recording::read(&value).map_err(|error| format!("{value}: {error}"))?),
                ("--logits", _) => parsed.logits = number::<u32>(&value)? as usize,
                ("--cycles", _) => parsed.cycles = number(&value)?,
                _ => return Err(format!("`{flag} {value}` is not understood")),
            }
        }
        if parsed.model.is_empty() {
            Err("no model is given".into())
        } else {
            Ok(parsed)
        }
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.trim()
        .parse()
        .map_err(|_| format!("`{text}` is not a usable number"))
}

/// As in llama-bench, a size of 0 leaves the test out.
fn sizes(list: &str) -> Result<Vec<usize>, String> {
    list.split(',')
        .map(|size| number::<u32>(size).map(|size| size as usize))
        .filter(|size| size != &Ok(0))
        .collect()
}
