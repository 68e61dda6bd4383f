//! Text as editors and shells save it.

/// The text of UTF-8, or of UTF-16 with a byte-order mark. The error is the encoding that the bytes break.
#[cfg(feature = "decode")]
pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => Err(encoding.name()),
    }
}

/// The most that [`read`] takes.
pub const MAX_BYTES: usize = 16 << 20;

/// All the text of a file or a pipe, which errors call `name`.
#[cfg(feature = "decode")]
pub fn read(
    source: std::io::Result<impl std::io::Read>,
    name: &str,
) -> Result<String, crate::Diagnostic> {
    use std::io::Read;

    use crate::Diagnostic;

    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    if let Err(error) = read {
        let cause = format!("cannot read {name}: {error}");
        return Err(Diagnostic::new(cause, "give a readable text file").with_source(error));
    } else if bytes.len() > MAX_BYTES {
        let cause = format!("{name} is longer than {} MiB", MAX_BYTES >> 20);
        return Err(Diagnostic::new(cause, "split it"));
    }
    let invalid = |encoding| {
        Diagnostic::new(
            format!("{name} is not valid {encoding}"),
            "save it as UTF-8",
        )
    };
    Ok(decode(&bytes).map_err(invalid)?.into_owned())
}

#[cfg(feature = "decode")]
pub fn read_file(path: &std::path::Path) -> Result<String, crate::Diagnostic> {
    read(std::fs::File::open(path), &path.display().to_string())
}

/// For text that a caller has already decoded.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
