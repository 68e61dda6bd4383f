//! Standard output, which carries results and nothing else.

use std::fmt;
use std::io::{self, Write};

use anyhow::{Result, anyhow};
use llama_hip::Diagnostic;
use serde::Serialize;

/// The reader has all that it wants, as `head` does. That ends the program, and is no failure.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output is closed")
    }
}

/// Writes at once, also in the middle of a line.
pub fn write(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(bytes.as_ref());
    written
        .and_then(|()| stdout.flush())
        .map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => anyhow!(ClosedPipe),
            _ => anyhow!(Diagnostic::new(
                format!("cannot write the result: {error}"),
                "send it somewhere else"
            )),
        })
}

/// A file's or a hub's own text must not drive the terminal.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Lines of a name and a value, with the values in a column.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let line = |(name, value): (&str, String)| format!("{name:18}{}\n", harmless(&value));
    fields.into_iter().map(line).collect()
}

/// Writes one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    write(serde_json::to_string(value)? + "\n")
}
