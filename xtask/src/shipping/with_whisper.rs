//! The `whisper` lane's program: `MODEL PROMPT MAX_TOKENS`. It is not a part of xtask.

use llama_hip::{GenerateOptions, Model};
use whisper_rs::WhisperContext;

const MELS: i32 = 80;
const FREQUENCIES: i32 = 201;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, prompt, limit] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("expected MODEL PROMPT MAX_TOKENS".into());
    };
    whisper_rs::install_logging_hooks();
    let whisper =
        WhisperContext::new_from_buffer_with_params(&empty_speech_model(), Default::default())?;
    let mut speech = whisper.create_state()?;
    speech.pcm_to_mel(&[0.0; 16_000], 1)?;
    speech.encode(0, 1)?;

    let model = Model::load(model)?;
    let options = GenerateOptions::new()
        .temperature(0.0)
        .max_tokens(limit.parse()?);
    for piece in model.complete(prompt, &options)? {
        // The two copies of ggml take turns.
        speech.decode(&[whisper.token_sot()], 0, 1)?;
        print!("{}", piece?);
    }
    println!();
    Ok(())
}

/// A header with no tensors, for which whisper.cpp still builds and computes its graphs.
fn empty_speech_model() -> Vec<u8> {
    // Each half has a context, a width, heads and layers.
    let (magic, vocabulary, audio, text, f16) =
        (0x6767_6d6c, 51_864, [64, 64, 2, 1], [448, 64, 2, 1], 1);
    let header = [
        &[magic, vocabulary][..],
        &audio,
        &text,
        &[MELS, f16, MELS, FREQUENCIES],
    ]
    .concat();
    // The filters, and then a count of no tokens.
    let zeros = std::iter::repeat_n(0, (MELS * FREQUENCIES + 1) as usize);
    header
        .into_iter()
        .chain(zeros)
        .flat_map(i32::to_le_bytes)
        .collect()
}
