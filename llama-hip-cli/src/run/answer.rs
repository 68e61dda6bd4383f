//! Prints an answer: as it is generated, or as JSON when it is whole.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use llama_hip::{Event, FinishReason, Model, Output, Placement, Reply};
use serde_json::{Value, json};

use crate::output;

pub struct Printer {
    placement: Placement,
    json: bool,
}

impl Printer {
    pub fn new(model: &Model, json: bool) -> Self {
        Self {
            placement: model.placement().clone(),
            json,
        }
    }

    pub fn print(&self, reply: Reply<'_>) -> Result<FinishReason> {
        if !self.json {
            return stream(reply);
        }
        let output = reply.finish()?;
        if output.finish_reason != FinishReason::Cancelled {
            output::json(&self.describe(&output))?;
        }
        Ok(output.finish_reason)
    }

    fn describe(&self, output: &Output) -> Value {
        let usage = output.usage;
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1e3;
        // JSON writes the rate of a step that never ran as null.
        let rate = |tokens: usize, time: Duration| {
            (10.0 * tokens as f64 / time.as_secs_f64()).round() / 10.0
        };
        json!({
            "text": output.text,
            "reasoning": output.reasoning,
            "tokens": output.tokens,
            "prompt_tokens": output.prompt_tokens,
            "finish_reason": if output.finish_reason == FinishReason::Length { "length" } else { "stop" },
            "device": self.placement.to_string(),
            "backend": self.placement.backend(),
            "fallbacks": self.placement.fallbacks().map(ToString::to_string).collect::<Vec<_>>(),
            "placement": self.placement,
            "gpu_layers": self.placement.gpu_layers(),
            "cpu_reason": self.placement.cpu_reason().map(ToString::to_string),
            "timings": {
                "cached_tokens": usage.cached_tokens,
                "drafted_tokens": usage.drafted_tokens,
                "accepted_tokens": usage.accepted_tokens,
                "drafts": usage.drafts,
                "omitted_messages": usage.omitted_messages,
                "encoded_pictures": usage.encoded_pictures,
                "prompt_ms": milliseconds(usage.prompt_time),
                "prompt_tokens_per_second": rate(usage.prompt_tokens - usage.cached_tokens, usage.prompt_time),
                "generation_ms": milliseconds(usage.generation_time),
                "generated_tokens_per_second": rate(usage.generated_tokens, usage.generation_time),
            },
        })
    }
}

fn stream(mut reply: Reply<'_>) -> Result<FinishReason> {
    // Reasoning is not the result, so it goes with the progress.
    let think = |text: &str| {
        if tracing::enabled!(tracing::Level::INFO) {
            let _ = io::stderr().write_all(text.as_bytes());
        }
    };
    let mut is_thinking = false;
    for event in reply.events() {
        match event? {
            Event::Reasoning(text) => {
                is_thinking = true;
                think(&text);
            }
            Event::Text(text) => {
                if std::mem::take(&mut is_thinking) {
                    think("\n\n");
                }
                output::write(text)?;
            }
            _ => {}
        }
    }
    let output = reply.finish()?;
    if !output.text.ends_with('\n') {
        output::write("\n")?;
    }
    Ok(output.finish_reason)
}
