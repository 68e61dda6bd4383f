//! Writes a synthetic model: `synth NAME FILE`.

use std::env;
use std::process::ExitCode;

use tests::Synthetic;

fn main() -> ExitCode {
    let models = [
        ("llama", Synthetic::llama()),
        ("sentencepiece-llama", Synthetic::sentencepiece_llama()),
        ("sliding-window", Synthetic::sliding_window()),
        ("recurrent", Synthetic::recurrent()),
        ("encoder", Synthetic::encoder()),
        ("lora", Synthetic::lora()),
        ("medium", Synthetic::medium()),
        ("qwen3-8b", Synthetic::qwen3_8b()),
    ];
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let chosen = models
        .iter()
        .find(|(name, _)| arguments.len() == 2 && arguments[0] == *name);
    let Some((_, model)) = chosen else {
        eprintln!(
            "usage: synth {} FILE",
            models.map(|(name, _)| name).join("|")
        );
        return ExitCode::from(2);
    };
    if let Err(error) = model.write(&arguments[1]) {
        eprintln!("cannot write {}: {error}", arguments[1].display());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
