//! Prints an answer: as it is generated, or as JSON when it is whole.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use llama_hip::{Event, FinishReason, Model, Output, Placement, Reply};
use serde_json::{Value, json};

use super::wrap::Wrapper;
use crate::output;

pub struct Printer {
    placement: Placement,
    json: bool,
    /// Whether someone is typing the messages.
    is_interactive: bool,
}

impl Printer {
    pub fn new(model: &Model, json: bool, is_interactive: bool) -> Self {
        Self {
            placement: model.placement().clone(),
            json,
            is_interactive,
        }
    }

    pub fn print(&self, reply: Reply<'_>) -> Result<FinishReason> {
        if !self.json {
            return self.stream(reply);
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

    fn stream(&self, mut reply: Reply<'_>) -> Result<FinishReason> {
        // Reasoning is not the result, so it goes with the progress.
        let think = |text: &str| {
            if tracing::enabled!(tracing::Level::INFO) {
                let _ = io::stderr().write_all(text.as_bytes());
            }
        };
        let wrapper = |is_terminal: bool, terminal: console::Term| {
            let width = (self.is_interactive && is_terminal).then(|| terminal.size().1);
            Wrapper::new(width.map(usize::from))
        };
        let mut thoughts = wrapper(io::stderr().is_terminal(), console::Term::stderr());
        let mut answer = wrapper(io::stdout().is_terminal(), console::Term::stdout());
        let mut is_thinking = false;
        let streamed = reply.events().try_for_each(|event| {
            match event? {
                Event::Reasoning(text) => {
                    is_thinking = true;
                    think(&thoughts.push(&text));
                }
                Event::Text(text) => {
                    if std::mem::take(&mut is_thinking) {
                        think(&thoughts.push("\n\n"));
                    }
                    output::write(answer.push(&text))?;
                }
                _ => {}
            }
            anyhow::Ok(())
        });
        think(&thoughts.finish());
        streamed.and(output::write(answer.finish()))?;
        let output = reply.finish()?;
        if !output.text.ends_with('\n') {
            output::write("\n")?;
        }
        let (tokens, time) = (output.usage.generated_tokens, output.usage.generation_time);
        if self.is_interactive && !time.is_zero() {
            let speed = format!(
                "[{tokens} tokens, {:.1} a second]",
                tokens as f64 / time.as_secs_f64()
            );
            think(&format!("{}\n", console::style(speed).for_stderr().dim()));
        }
        Ok(output.finish_reason)
    }
}
