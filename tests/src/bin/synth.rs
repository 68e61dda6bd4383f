//! Writes a synthetic model by name: a GGUF file, or a folder as transformers saves one.

use std::env;
use std::path::Path;
use std::process::ExitCode;

use tests::{Head, HfModel, Synthetic, WeightType};

/// At temperature 0, drafts of three tokens then give 3.0 tokens a pass.
const USUAL_ACCURACY: f32 = 0.811;

fn main() -> ExitCode {
    let head = |accuracy| Head::Known {
        accuracy,
        context: 0.0,
    };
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
            "qwen3.5-9b-head",
            Synthetic::qwen3_5_9b().head(head(USUAL_ACCURACY)),
        ),
        (
            "qwen3.5-9b-wrong-head",
            Synthetic::qwen3_5_9b().head(head(0.0)),
        ),
        (
            "qwen3.5-27b-head",
            Synthetic::qwen3_5_27b().head(head(USUAL_ACCURACY)),
        ),
        (
            "delta-hybrid-head",
            Synthetic::delta_hybrid()
                .weights(WeightType::F32)
                .head(Head::Random),
        ),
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
    } else if name == "gemma4-head" {
        let (model, head) = Synthetic::gemma4()
            .weights(WeightType::F32)
            .with_head_apart();
        (std::fs::create_dir_all(path).and_then(|()| model.write(&path.join("model.gguf"))))
            .and_then(|()| head.write(&path.join("mtp-model.gguf")))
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
        eprintln!("       synth gemma4-head FOLDER");
        eprintln!("       synth sign PICTURE");
        return ExitCode::from(2);
    };
    if let Err(error) = written {
        eprintln!("cannot write {}: {error}", path.display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
