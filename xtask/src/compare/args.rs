//! What to compare.

use std::path::PathBuf;

use super::workloads::Case;

const CASES: [&str; 5] = ["default", "top-p", "penalties", "json-string", "json-keys"];

/// Measure llama-hip beside llama-bench and llama-batched-bench, and print the ratios.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A GGUF file; `llama-hip pull` gives the path of a named model.
    pub model: PathBuf,
    /// How often each program takes its turn.
    #[arg(long, default_value_t = 3)]
    pub rounds: usize,
    /// How often each test is repeated within a turn.
    #[arg(long, default_value_t = 3)]
    pub repetitions: usize,
    /// The cases of real generation.
    #[arg(long, value_delimiter = ',', value_parser = CASES, default_values = CASES)]
    pub cases: Vec<String>,
    /// The numbers of concurrent streams; 0 for none.
    #[arg(long, value_delimiter = ',', default_value = "16,32")]
    pub streams: Vec<usize>,
    /// Also replay a real model's tokens, from `llama-hip run --json`, with speculation on and off.
    #[arg(long, value_name = "FILE")]
    pub replay: Vec<PathBuf>,
    /// Run both sides over these RPC servers, with no streams. Start those with --no-auth, for llama-bench.
    #[arg(long, value_name = "HOST:PORT,…", conflicts_with_all = ["peer", "agents"])]
    pub rpc: Option<String>,
    /// Also run the same cases on llama-cpp-2, on the CPU (needs libclang).
    #[arg(long)]
    pub peer: bool,
    /// Instead of all that, these cases of an agent's use, through the server and llama-server.
    #[arg(long, value_delimiter = ',')]
    pub agents: Vec<Case>,
    /// The length of each conversation in `turns` and `revise`.
    #[arg(long, default_value_t = 6000)]
    pub conversation_tokens: usize,
    /// Further flags for llama-server, such as `--spec-type ngram-simple`.
    #[arg(
        long,
        value_name = "FLAGS",
        value_delimiter = ' ',
        allow_hyphen_values = true
    )]
    pub llama_server_flags: Vec<String>,
    /// Build nothing: take bench, llama-hip, llama-bench, llama-batched-bench, llama-server and peer from this folder.
    #[arg(long)]
    pub programs: Option<PathBuf>,
    /// Print JSON in place of a table.
    #[arg(long)]
    pub json: bool,
}
