//! Quantising, and the cause when it fails.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::format::Format;
use crate::{Quantize, SourceError};

/// More than a stream's buffer, and than a disk keeps free in a file's last block.
const PROBE_BYTES: usize = 1 << 20;

pub(super) fn quantize(
    run: Option<Quantize>,
    from: &Path,
    to: &Path,
    format: Format,
) -> Result<(), SourceError> {
    let run = run.ok_or_else(|| SourceError::unsupported("quantising without llama.cpp"))?;
    let Err(error) = run(from, to, format.name) else {
        return Ok(());
    };
    // llama.cpp's streams drop the system's reason, which one more write brings back.
    append_to(to).map_err(SourceError::io("write", to))?;
    Err(SourceError::Quantize {
        quantization: format.name,
        reason: error.cause,
        fix: error.fix,
    })
}

fn append_to(path: &Path) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(&vec![1; PROBE_BYTES])?;
    file.sync_data()
}
