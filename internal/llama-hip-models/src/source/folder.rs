//! A folder stands for its safetensors, else for their import, else for the GGUF in it.

use std::fs;
use std::path::{Path, PathBuf};

use super::choice::{self, Ggufs};
use super::importer;
use super::settings::Settings;
use crate::SourceError;
use crate::store::Reporter;

pub(super) fn find(
    folder: &Path,
    quantization: Option<&str>,
    settings: &Settings,
    reporter: &mut Reporter<'_>,
) -> Result<PathBuf, SourceError> {
    let cannot_read = SourceError::io("read", folder);
    let absolute = fs::canonicalize(folder).map_err(&cannot_read)?;
    let title = absolute.file_name().unwrap_or_default().to_string_lossy();
    let files = choice::files_in(folder).map_err(&cannot_read)?;
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    let ggufs = Ggufs::among(&files);
    let place = folder.display().to_string();

    if folder.join("config.json").is_file() {
        let importer = importer::new(&place, &title, quantization, settings);
        if ggufs.is_empty() {
            return importer?.import(folder, reporter);
        }
        // Repositories of GGUFs often have a config.json too.
        match importer {
            Ok(importer) if files.iter().any(|file| file.ends_with(".safetensors")) => {
                return importer.import(folder, reporter);
            }
            Ok(importer) if importer.find(folder).is_some() => {
                return importer.import(folder, reporter);
            }
            Ok(_) | Err(_) => {}
        }
    } else if ggufs.is_empty() {
        return Err(SourceError::NotAModelFolder {
            path: folder.into(),
        });
    }
    // No quantisation is preferred here: a folder's files may be different models.
    let matches = quantization.map_or_else(|| ggufs.models(), |label| ggufs.labelled(label));
    Ok(folder.join(ggufs.only(matches, &place, quantization)?[0]))
}
