//! Text from files and standard input.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use ggml_hip_layout::text::{self, MAX_BYTES};
use llama_hip::Diagnostic;

use crate::usage_error::UsageError;

/// The argument that stands for standard input.
pub const DASH: &str = "-";
/// All of standard input.
pub fn stdin() -> Result<String> {
    Ok(text::read(Ok(io::stdin().lock()), "standard input")?)
}

/// Warns if text is waiting on standard input, and says whether it did.
///
/// It neither waits nor reads: a script may leave the pipe open, or have its own use for the text.
pub fn warn_of_unread_text() -> bool {
    let has_text = !io::stdin().is_terminal() && waiting_bytes().is_ok_and(|bytes| bytes > 0);
    if has_text {
        let cause = "the text on standard input is not read";
        tracing::warn!(
            "{}",
            Diagnostic::new(cause, "to use it, add `-` as the last argument")
        );
    }
    has_text
}

#[cfg(unix)]
fn waiting_bytes() -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(io::stdin())?)
}

/// A pipe's size is what it holds.
#[cfg(windows)]
fn waiting_bytes() -> io::Result<u64> {
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned()?;
    Ok(std::fs::File::from(handle).metadata()?.len())
}

/// All of a file.
pub fn file(path: &Path) -> Result<String> {
    Ok(text::read_file(path)?)
}

/// The lines of standard input, each as soon as it is there.
pub fn lines() -> impl Iterator<Item = Result<String>> {
    std::iter::from_fn(|| {
        let (mut line, mut stdin) = (Vec::new(), io::stdin().lock().take(MAX_BYTES as u64 + 1));
        match stdin.read_until(b'\n', &mut line) {
            Ok(0) => None,
            result => Some(text::read(
                result.map(|_| line.as_slice()),
                "a line of standard input",
            )),
        }
    })
    .map(|line| Ok(prompt(&line?)))
}

/// `texts`, with the lines of standard input in the place of a `-`. Each is to get a `result`.
pub fn texts(mut texts: Vec<String>, result: &str) -> Result<Vec<String>> {
    let Some(at) = texts.iter().position(|text| text == DASH) else {
        return Ok(texts);
    };
    ensure!(
        !texts[at + 1..].iter().any(|text| text == DASH),
        UsageError(Diagnostic::new(
            "standard input can be read only once",
            "give one `-`"
        ))
    );
    let piped = prompt(&stdin()?);
    let (blank, lines): (Vec<_>, Vec<_>) = piped.lines().partition(|line| line.trim().is_empty());
    ensure!(
        !lines.is_empty(),
        Diagnostic::new("standard input has no text", "give one text on each line")
    );
    if !blank.is_empty() {
        tracing::warn!(
            "blank lines get no {result}, and standard input has {}",
            blank.len()
        );
    }
    texts.splice(at..=at, lines.into_iter().map(String::from));
    Ok(texts)
}

/// What the user meant as a prompt: LF for any line ending, and nothing after the last line of text.
pub fn prompt(text: &str) -> String {
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    let content = text.trim_end().len();
    if let Some(spaces) = text[content..].find('\n') {
        text.truncate(content + spaces);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_prompt_keeps_its_lines_and_loses_what_follows_them(
            text in "[a-z猫 \n]*[a-z猫] ?",
            blank_lines in "(\n[ \t]?)*",
            ending in "\n|\r\n|\r",
        ) {
            let saved = format!("{text}{blank_lines}").replace('\n', &ending);
            prop_assert_eq!(super::prompt(&saved), text);
        }
    }
}
