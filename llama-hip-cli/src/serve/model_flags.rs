//! The flags that each served model has for itself.

use std::ffi::OsString;
use std::time::Duration;

use crate::flags::{LoadFlags, SamplingFlags, TemplateFlags, size};

/// Far enough to mean never, and near enough to add to any instant.
pub const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Each model")]
pub struct ServedFlags {
    /// How many requests generate at once, each with a context of --ctx tokens.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub parallel: u16,

    /// How many more may wait. Past that, a request gets 429.
    #[arg(long, value_name = "N", default_value_t = 64)]
    pub queue: u16,

    /// The most RAM for conversations that have left their slots, such as 4GiB; 0 keeps none
    /// [default: half of what the model leaves, up to 8GiB].
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub prompt_cache: Option<u64>,

    /// Embed the start of a text that is longer than the model's window, instead of refusing it.
    #[arg(long)]
    pub truncate: bool,

    /// Unload the model when it has been idle this long, such as 90s or 1h; 0 never does
    /// [default: 5m, or never for a server's only model].
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub idle_timeout: Option<Duration>,

    #[command(flatten)]
    pub sampling: SamplingFlags,

    #[command(flatten)]
    pub template: TemplateFlags,

    #[command(flatten)]
    pub loading: LoadFlags,
}

/// Run one model for `serve`.
#[derive(Debug, clap::Args)]
pub struct WorkerArgs {
    pub model: OsString,

    #[command(flatten)]
    pub flags: ServedFlags,
}

impl ServedFlags {
    /// How many replies may run or wait.
    pub fn places(&self) -> usize {
        usize::from(self.parallel) + usize::from(self.queue)
    }
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text).ok());
    time.map(|time| time.min(LONGEST))
        .ok_or("write a time such as 90s, 5m or 2h")
}
