//! Quantises a user's own GGUF, and keeps the result among the imports.

use std::path::{Path, PathBuf};

use super::folder::fingerprint;
use super::format::Float;
use super::importer::Importer;
use super::scratch::{QUANTIZING, Scratch};
use super::{quantize, scratch};
use crate::store::{Reporter, files};
use crate::{FetchStage, SourceError, gguf};

impl Importer {
    /// The GGUF in this importer's format, made if need be.
    pub fn quantize_gguf(
        &self,
        path: &Path,
        reporter: &mut Reporter<'_>,
    ) -> Result<PathBuf, SourceError> {
        let info = gguf::validate(path)?;
        if info.quantization() == Some(self.format.name) {
            return Ok(path.into());
        }
        let floats = [Float::F32, Float::F16, Float::BF16].map(|float| float as u32);
        if !floats.contains(&info.main_tensor_type()) {
            return Err(SourceError::Quantize {
                quantization: self.format.name,
                reason: format!("{} is quantised already", path.display()),
                fix:
                    "start from an F16, BF16 or F32 file, since a second rounding adds to the first"
                        .into(),
            });
        }
        let stem = self.prefix() + &fingerprint(&info.parts(path));
        if let Some(made) = self.finished(&stem) {
            return Ok(made);
        }
        reporter.report(FetchStage::Quantize, &self.title, 0, 0)?;
        let entry = |suffix: &str| self.imports.join(format!("{stem}.{suffix}"));
        let _lock = files::lock(&entry("lock"), &self.title, reporter)?;
        let made = self.imports.join(stem.clone() + &self.suffix());
        if self.finished(&stem).is_none() {
            scratch::sweep(&self.imports);
            let aside = Scratch(entry(QUANTIZING));
            quantize::quantize(self.quantize, path, &aside.0, self.format)?;
            files::publish(&aside.0, &made)?;
            // With no origin, it could be taken for the import of a folder that has its name.
            self.remember(&format!("gguf:{stem}"), &made);
        }
        Ok(made)
    }
}
