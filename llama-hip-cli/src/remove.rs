use std::ffi::OsString;

use anyhow::Result;
use indicatif::HumanBytes;
use llama_hip::Source;

use crate::output;

/// Delete a download or an import. Ollama's models, and files that another model needs, stay.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Its whole name, as `llama-hip list` shows it.
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    model: OsString,

    /// Delete only the safetensors from which it was imported. It still runs, offline too.
    #[arg(long)]
    keep_gguf: bool,

    /// Name the files, and delete nothing.
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> Result<()> {
    let removal = Source::parse(args.model)?.removal(args.keep_gguf)?;
    let size = HumanBytes(removal.bytes());
    if args.dry_run {
        let files = String::from_iter(removal.files().map(|path| format!("{}\n", path.display())));
        return output::write(format!("{files}would free {size}\n"));
    }
    removal.run()?;
    output::write(format!("freed {size}\n"))
}
