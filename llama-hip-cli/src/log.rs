//! Messages on standard error: ours, the library's and, on request, llama.cpp's.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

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
        .with_writer(|| Sink)
        // It would report a closed standard error with `eprintln!`, which panics.
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .init();
}

/// What gives a child process the same verbosity.
pub fn flag() -> Option<&'static str> {
    match LevelFilter::current() {
        LevelFilter::TRACE => Some("-vv"),
        LevelFilter::DEBUG => Some("-v"),
        LevelFilter::INFO => None,
        _ => Some("-q"),
    }
}

enum Entry {
    Text(Vec<u8>),
    /// Dropped when all before it has been written.
    Mark(#[allow(dead_code, reason = "dropping it is the signal")] mpsc::Sender<()>),
}

static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();

pub fn write(text: &[u8]) {
    match QUEUE.get() {
        Some(queue) => drop(queue.try_send(Entry::Text(text.into()))),
        None => drop(io::stderr().write_all(text)),
    }
}

/// From its start, a log that nobody reads loses lines, and stops no server. Dropping it flushes them.
pub struct Queued;

impl Queued {
    pub fn start() -> Self {
        let (queue, entries) = mpsc::sync_channel(4096);
        let writer = std::thread::Builder::new().spawn(move || {
            for entry in entries {
                if let Entry::Text(text) = entry {
                    let _ = io::stderr().write_all(&text);
                }
            }
        });
        if writer.is_ok() {
            QUEUE.get_or_init(|| queue);
        }
        Self
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        let (mark, passed) = mpsc::channel();
        drop(QUEUE.get().map(|queue| queue.try_send(Entry::Mark(mark))));
        let _ = passed.recv_timeout(Duration::from_secs(1));
    }
}

struct Sink;

impl Write for Sink {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        write(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
