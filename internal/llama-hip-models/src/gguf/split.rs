//! Large models come as `NAME-00001-of-00003.gguf` and its siblings.

use std::path::Path;

use super::header::Header;
use super::metadata::Kind;
use crate::GgufError;

/// The headers of the file and of any parts that follow it. Never empty.
pub(super) fn read_all(path: &Path) -> Result<Vec<Header>, GgufError> {
    let first = Header::read(path)?;
    let (index, parts) = position(&first)?;
    let mut headers = vec![first];
    if parts <= 1 {
        return Ok(headers);
    }
    let suffix = |index: u16| format!("-{:05}-of-{parts:05}.gguf", index + 1);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = name.strip_suffix(&suffix(0)).filter(|_| index == 0) else {
        return Err(GgufError::NotFirstPart {
            path: path.into(),
            part: u32::from(index) + 1,
            parts,
        });
    };
    for index in 1..parts {
        let path = path.with_file_name(format!("{stem}{}", suffix(index)));
        let header = Header::read(&path).map_err(|error| match error {
            GgufError::NotFound { path } => GgufError::MissingPart { path, parts },
            error => error,
        })?;
        if position(&header)?.0 != index {
            return Err(GgufError::malformed(
                &path,
                "split.no disagrees with the file's name",
            ));
        }
        headers.push(header);
    }
    Ok(headers)
}

/// The part's index from zero, and the number of parts.
fn position(header: &Header) -> Result<(u16, u16), GgufError> {
    let read = |key| {
        let metadata = &header.metadata;
        metadata
            .expect(key, Kind::U16)
            .map_err(|reason| GgufError::malformed(&header.path, reason))?;
        Ok(metadata.integer(key).unwrap_or(0) as u16)
    };
    Ok((read("split.no")?, read("split.count")?))
}
