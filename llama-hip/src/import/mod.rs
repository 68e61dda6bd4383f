//! Converts a folder that transformers saved into a GGUF file, once.
//!
//! The folder's files become a [`Config`], a tokenizer and a list of tensors, each checked before
//! anything is written. What llama.cpp would compute differently is refused by name.

mod config;
mod convert;
mod folder;
mod format;
mod layout;
mod metadata;
mod pooling;
mod pretokenizer;
mod rope;
mod shards;
mod tokenizer;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use crate::store::{Reporter, files};
use crate::{FetchStage, GgufError, SourceError};
use config::Config;
use folder::Folder;
use format::Format;
use layout::Tensor;
use metadata::Metadata;
use pooling::Pooling;
use shards::Shards;

/// The folder in the cache. Raise it when the same input would give a different file.
const LAYOUT_VERSION: &str = "v1";

/// Refuses early what [`import`] would refuse for its `config.json` or its quantisation.
#[cfg(feature = "hub")]
pub(crate) fn check(config: &Path, quantization: Option<&str>) -> Result<(), SourceError> {
    Format::parse(quantization)?;
    Config::read(config).map(drop)
}

pub(crate) fn import(
    path: &Path,
    title: &str,
    quantization: Option<&str>,
    cache: &Path,
    reporter: &mut Reporter<'_>,
) -> Result<PathBuf, SourceError> {
    let format = Format::parse(quantization)?;
    let folder = Folder(path);
    let config = Config::read(&folder.path("config.json"))?;
    let stem = format!("{}-{}", file_name(title), folder.fingerprint()?);
    let entry = |suffix: &str| cache.join(LAYOUT_VERSION).join(format!("{stem}.{suffix}"));
    let finished = entry(&format!("{}.gguf", format.name));
    if is_whole(&finished) {
        return Ok(finished);
    }

    let _lock = files::lock(&entry("lock"), title, reporter)?;
    if is_whole(&finished) {
        return Ok(finished);
    }
    let conversion = Conversion::plan(folder, title, config, format)?;
    let converted = Scratch(entry("converting"));
    conversion.write(&converted.0, title, reporter)?;
    crate::gguf::validate(&converted.0).map_err(|error| match error {
        GgufError::Malformed { reason, .. } => SourceError::damaged(path, reason),
        error => error.into(),
    })?;
    if format.is_quantized() {
        reporter.report(FetchStage::Quantize, title, 0, 0)?;
        let quantized = Scratch(entry("quantizing"));
        crate::native::quantize(&converted.0, &quantized.0, format.name).map_err(|error| {
            SourceError::Quantize {
                quantization: format.name,
                message: error.to_string(),
                reason: error.message(),
                fix: error.fix().unwrap_or_default(),
            }
        })?;
        files::publish(&quantized.0, &finished)?;
    } else {
        files::publish(&converted.0, &finished)?;
    }
    Ok(finished)
}

struct Conversion {
    metadata: Metadata,
    tensors: Vec<Tensor>,
}

impl Conversion {
    fn plan(
        folder: Folder<'_>,
        title: &str,
        config: Config,
        format: Format,
    ) -> Result<Self, SourceError> {
        let pooling = Pooling::read(folder, &config)?;
        // The tensors come first: they prove the sizes that the configuration claims.
        let tensors = layout::plan(
            &config,
            pooling.as_ref(),
            Shards::open(folder)?,
            format.float,
        )?;
        let mut metadata = Metadata::new(config.architecture.name());
        metadata.set("general.name", title);
        metadata.set("general.file_type", format.float.file_type());
        let window = pooling.as_ref().map(|pooling| pooling.window);
        config.describe(window.unwrap_or(config.positions), &mut metadata);
        if let Some(pooling) = &pooling {
            metadata.set_own("pooling_type", pooling.mode as u32);
        }
        let lowercase = pooling.is_some_and(|pooling| pooling.lowercase);
        tokenizer::describe(folder, &config, lowercase, &mut metadata)?;
        Ok(Self { metadata, tensors })
    }

    fn write(
        &self,
        path: &Path,
        title: &str,
        reporter: &mut Reporter<'_>,
    ) -> Result<(), SourceError> {
        writer::write(path, &self.metadata, &self.tensors, &mut |done, total| {
            reporter.report(FetchStage::Import, title, done, total)
        })
    }
}

/// A file that must not outlive a failed import.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // It is gone already if it was published, and the next import overwrites any leftover.
        let _ = fs::remove_file(&self.0);
    }
}

fn is_whole(path: &Path) -> bool {
    crate::ModelInfo::read(path).is_ok()
}

fn file_name(title: &str) -> String {
    title
        .chars()
        .take(48)
        .map(|c| {
            if c.is_alphanumeric() || "-._".contains(c) {
                c
            } else {
                '_'
            }
        })
        .collect()
}
