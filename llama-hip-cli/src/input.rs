//! Text from files and standard input.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

const MAX_BYTES: usize = 16 << 20;

/// All of standard input.
pub fn stdin() -> Result<String> {
    read(Ok(io::stdin().lock()), "standard input")
}

/// All of a file.
pub fn file(path: &Path) -> Result<String> {
    read(File::open(path), &path.display().to_string())
}

/// The lines of standard input, each as soon as it is there.
pub fn lines() -> impl Iterator<Item = Result<String>> {
    std::iter::from_fn(|| {
        let (mut line, mut stdin) = (Vec::new(), io::stdin().lock().take(MAX_BYTES as u64 + 1));
        match stdin.read_until(b'\n', &mut line) {
            Ok(0) => None,
            result => Some(read(
                result.map(|_| line.as_slice()),
                "a line of standard input",
            )),
        }
    })
    .map(|line| Ok(prompt(&line?)))
}

/// What the user meant as a prompt: an editor's kind of line ending and its last one are not part.
pub fn prompt(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    text.strip_suffix('\n').unwrap_or(&text).to_owned()
}

fn read(source: io::Result<impl Read>, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| anyhow!("cannot read {name}: {error}\nfix: give a readable text file"))?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "{name} is longer than {} MiB\nfix: split it",
        MAX_BYTES >> 20
    );
    // This follows a byte-order mark, so it also reads the UTF-16 that PowerShell's `>` writes.
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        "{name} is not valid {}\nfix: save it as UTF-8",
        encoding.name()
    );
    Ok(text.into_owned())
}
