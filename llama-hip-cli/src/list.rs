use anyhow::Result;
use indicatif::HumanBytes;
use llama_hip::{Installed, Origin};
use serde_json::json;

use crate::output;

/// List the models on this machine, and the disk that each takes.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let models = llama_hip::installed()?;
    let total = Installed::total_bytes(&models);
    if args.json {
        let describe = |model: &Installed| {
            json!({
                "name": model.name(),
                "origin": model.origin(),
                "path": model.path().map(|path| path.to_string_lossy()),
                "bytes": model.bytes(),
                "safetensors_bytes": model.source_bytes(),
            })
        };
        return output::json(
            &json!({"models": Vec::from_iter(models.iter().map(describe)), "bytes": total}),
        );
    }
    let lines = String::from_iter(models.iter().map(line));
    output::write(format!(
        "{lines}{} in all, counting each file once\n",
        HumanBytes(total)
    ))
}

fn line(model: &Installed) -> String {
    let note = match (model.origin(), model.path(), model.source_bytes()) {
        (Origin::Ollama, ..) => "  (Ollama's)".into(),
        (_, None, _) => "  (safetensors, not imported)".into(),
        (_, _, 0) => String::new(),
        (_, _, bytes) => format!(
            "  ({} is safetensors, which `remove --keep-gguf` frees)",
            HumanBytes(bytes)
        ),
    };
    format!(
        "{:>11}  {}{note}\n",
        HumanBytes(model.bytes()).to_string(),
        model.name()
    )
}
