use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use llama_hip::Source;
use llama_hip_models::Description;
use serde_json::{Value, json};

use crate::flags::ModelName;
use crate::output;

/// Describe a model that is on this machine, without loading it.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelName,

    /// Print JSON, with the chat template.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let name = args.model.name;
    let found = (Source::parse(&name)?.find())
        .or_else(|error| Source::parse(listed_path(&name).ok_or(error)?)?.find())?;
    let model = Description::of(found)?;
    let info = &model.info;
    let mut facts = json!({
        "name": info.name(),
        "architecture": info.architecture(),
        "parameters": info.parameter_count(),
        "quantization": model.quantization(),
        "context_length": info.context_length(),
        "layers": info.layer_count(),
        "embedding_length": info.embedding_length(),
        "vocabulary_size": info.vocabulary_size(),
        "abilities": model.capabilities(),
        "bytes": model.bytes,
        "path": model.path.to_string_lossy(),
        "projector": model.projector.as_ref().map(|path| path.to_string_lossy()),
    });
    if args.json {
        facts["template"] = info.chat_template().into();
        return output::json(&facts);
    }
    facts["parameters"] = model.parameter_size().into();
    facts["abilities"] = model.capabilities().join(", ").into();
    facts["bytes"] = HumanBytes(model.bytes).to_string().into();
    let line = |(name, value): (&String, &Value)| {
        // A file's own text must not drive the terminal.
        let text = value.as_str().map_or_else(
            || value.to_string(),
            |text| text.replace(char::is_control, " "),
        );
        format!(
            "{:18}{text}\n",
            name.replace('_', " ").replace("bytes", "size")
        )
    };
    let known = facts
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    output::write(String::from_iter(known.map(line)))
}

/// The import of a local folder is listed under a name that loads nothing.
fn listed_path(name: &OsStr) -> Option<PathBuf> {
    let installed = llama_hip::installed().ok()?;
    let model = installed
        .iter()
        .find(|model| name.eq_ignore_ascii_case(model.name()))?;
    model.path().map(Into::into)
}
