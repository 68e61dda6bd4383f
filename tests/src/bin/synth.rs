//! Writes a synthetic model by name: a GGUF file, or a folder as transformers saves one.

use std::env;
use std::path::Path;
use std::process::ExitCode;

use tests::{HfModel, Synthetic, WeightType};

fn main() -> ExitCode {
    let models = [
        ("llama", Synthetic::llama()),
        ("sentencepiece-llama", Synthetic::sentencepiece_llama()),
        ("sliding-window", Synthetic::sliding_window()),
        ("recurrent", Synthetic::recurrent()),
        ("hybrid", Synthetic::hybrid()),
        ("encoder", Synthetic::encoder()),
        ("lora", Synthetic::lora()),
        ("medium", Synthetic::medium()),
        ("smollm2-1.7b", Synthetic::smollm2_1_7b()),
        ("qwen3-8b", Synthetic::qwen3_8b()),
        ("qwen3-30b-a3b", Synthetic::qwen3_30b_a3b()),
        ("qwen3.5-9b", Synthetic::qwen3_5_9b()),
        (
            "qwen3-8b-f16",
            Synthetic::qwen3_8b().weights(WeightType::F16),
        ),
    ];
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let (name, path) = match &arguments[..] {
        [name, path] => (name.to_str().unwrap_or_default(), Path::new(path)),
        _ => ("", Path::new("")),
    };
    let written = if let Some((_, model)) = models.iter().find(|(known, _)| *known == name) {
        model.write(path)
    } else if name == "sign" {
        std::fs::write(path, tests::sign("STOP", [220, 0, 0]))
    } else if let Some(hf_model) = name.strip_prefix("safetensors-").and_then(HfModel::named) {
        hf_model.write(path)
    } else {
        eprintln!(
            "usage: synth {} FILE",
            models.map(|(name, _)| name).join("|")
        );
        eprintln!(
            "       synth safetensors-{{{}}} FOLDER",
            HfModel::NAMES.join("|")
        );
        eprintln!("       synth sign PICTURE");
        return ExitCode::from(2);
    };
    if let Err(error) = written {
        eprintln!("cannot write {}: {error}", path.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
