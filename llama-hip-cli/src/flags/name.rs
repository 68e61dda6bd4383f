//! Which model.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueHint;
use llama_hip::{FetchProgress, Source};

use crate::{interrupt, progress};

#[derive(Debug, clap::Args)]
pub struct ModelName {
    /// A GGUF file, a model's folder, hf:OWNER/REPO[@REVISION][:QUANT], a huggingface.co address or ollama:NAME[:TAG].
    #[arg(value_name = "MODEL", value_hint = ValueHint::AnyPath, help_heading = None)]
    #[allow(rustdoc::broken_intra_doc_links, reason = "it is help text")]
    pub name: OsString,
}

/// The name as it was given, without the folders of a path.
pub fn title(name: &OsStr) -> String {
    let path = Path::new(name);
    let file = path.file_name().filter(|_| path.exists());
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
