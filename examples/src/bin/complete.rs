//! Continues a text greedily: `complete MODEL PROMPT MAX_TOKENS`.

use std::io::Write;

use llama_hip::{GenerateOptions, Model};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, prompt, max_tokens] = &arguments[..] else {
        return Err("usage: complete MODEL PROMPT MAX_TOKENS".into());
    };
    let model = Model::load(model)?;
    eprintln!("running on {}", model.placement());

    let options = GenerateOptions::new()
        .temperature(0.0)
        .max_tokens(max_tokens.parse()?);
    for piece in model.complete(prompt, &options)? {
        print!("{}", piece?);
        std::io::stdout().flush()?;
    }
    println!();
    Ok(())
}
