//! Messages on standard error: ours, the library's and, on request, llama.cpp's.

use std::fmt;

use clap::ArgAction;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

const LLAMA_CPP: &str = "llama_cpp";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Messages")]
pub struct Verbosity {
    /// Show llama.cpp's log; twice for its debugging lines too.
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,

    /// Show only warnings and errors.
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
}

pub fn start(verbosity: &Verbosity) {
    let (ours, llama_cpp) = match verbosity.verbose {
        0 if verbosity.quiet => (LevelFilter::WARN, LevelFilter::OFF),
        0 => (LevelFilter::INFO, LevelFilter::OFF),
        1 => (LevelFilter::DEBUG, LevelFilter::INFO),
        _ => (LevelFilter::TRACE, LevelFilter::TRACE),
    };
    let targets = Targets::new()
        .with_target("llama_hip", ours)
        .with_target(LLAMA_CPP, llama_cpp);
    let lines = tracing_subscriber::fmt::layer()
        .event_format(Plain)
        .with_writer(std::io::stderr)
        // It would report a closed standard error with `eprintln!`, which panics.
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .init();
}

/// The message, and before it only what tells it from ordinary progress.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        writer.write_str(match *event.metadata().level() {
            _ if event.metadata().target() == LLAMA_CPP => "llama.cpp: ",
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
