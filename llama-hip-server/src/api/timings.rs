//! llama-server's `timings`, from which its clients show speeds.

use llama_hip::Usage;
use serde_json::{Value, json};

/// A rate of no tokens, or of no time, is null.
pub fn describe(usage: &Usage) -> Value {
    let mut timings = json!({"cache_n": usage.cached_tokens});
    for (phase, tokens, time) in [
        (
            "prompt",
            usage.prompt_tokens - usage.cached_tokens,
            usage.prompt_time,
        ),
        ("predicted", usage.generated_tokens, usage.generation_time),
    ] {
        let (count, seconds) = (tokens as f64, time.as_secs_f64());
        timings[format!("{phase}_n")] = tokens.into();
        timings[format!("{phase}_ms")] = (1e3 * seconds).into();
        timings[format!("{phase}_per_token_ms")] = (1e3 * seconds / count).into();
        timings[format!("{phase}_per_second")] = (count / seconds).into();
    }
    timings
}
