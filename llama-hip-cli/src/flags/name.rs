//! Which model.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueHint;
use llama_hip::{FetchProgress, Source, SourceError};

use crate::{interrupt, progress};

#[derive(Debug, clap::Args)]
pub struct ModelName {
    /// A part of an installed model's name, a GGUF file, a model's folder, OWNER/REPO[:QUANT] on Hugging Face, or ollama:NAME[:TAG].
    #[arg(value_name = "MODEL", value_hint = ValueHint::AnyPath, help_heading = None)]
    #[allow(rustdoc::broken_intra_doc_links, reason = "it is help text")]
    pub name: OsString,
}

/// The model that a typed name means.
pub fn lookup(name: &OsStr) -> Result<Source, SourceError> {
    let typed = Source::parse(name)?;
    let source = typed.lookup()?;
    if source.to_string().trim_start_matches("hf:") != typed.to_string().trim_start_matches("hf:") {
        tracing::info!("{typed} is {source}");
    }
    Ok(source)
}

/// The name as it was given, without the folders of a path.
pub fn title(name: &OsStr) -> String {
    let path = Path::new(name);
    let before_tag = name.to_str().and_then(|name| name.rsplit_once(':'));
    let is_path = path.exists() || before_tag.is_some_and(|(file, _)| Path::new(file).is_file());
    let file = path.file_name().filter(|_| is_path);
    file.unwrap_or(name).to_string_lossy().into_owned()
}

/// Downloads or imports the model if need be, and gives its GGUF file.
pub fn fetch(source: &Source) -> Result<PathBuf> {
    let mut display = progress::Stages::default();
    Ok(interrupt::cancelling(|cancel| {
        source.fetch_with_progress(|progress: FetchProgress<'_>| {
            display.show(progress);
            match cancel.is_cancelled() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })
    })?)
}
