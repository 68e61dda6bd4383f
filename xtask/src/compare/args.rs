//! What to compare.

use std::path::PathBuf;

const CASES: [&str; 5] = ["default", "top-p", "penalties", "json-string", "json-keys"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Case {
    /// A long prompt that nothing has cached.
    Prompt,
    /// Generation after a short prompt, for each number of `--streams` at once.
    Generate,
    /// The same at temperature 0 with speculation, for a model whose draft head has a known accuracy.
    Draft,
    /// Generation after a long prompt.
    Depth,
    /// A short new chat follows as many long ones as there are slots.
    Switch,
    /// Twice as many conversations as slots take turns.
    Turns,
    /// The last message of a long chat is edited.
    Revise,
    /// A file in the prompt is written out with a small change.
    Edit,
    /// A story, where drafts fail.
    Prose,
    /// Short texts are embedded: all in one request, and then one in each.
    Embed,
}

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
    /// The length of each conversation or long prompt in those.
    #[arg(long, default_value_t = 6000)]
    pub conversation_tokens: usize,
    /// Also time `prompt` with `--speculate off`, which shows what a draft head costs there.
    #[arg(long)]
    pub also_without_drafts: bool,
    /// Flags for our server, such as `--memory-budget 11GiB`.
    #[arg(
        long,
        value_name = "FLAGS",
        value_delimiter = ' ',
        allow_hyphen_values = true
    )]
    pub llama_hip_flags: Vec<String>,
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
