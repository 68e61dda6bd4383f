//! How a model would lie on this machine, in words and as JSON.

use indicatif::HumanBytes;
use llama_hip::{Diagnostic, Error, Placement};
use serde_json::{Value, json};

pub struct Fit(pub Result<Placement, Error>);

impl Fit {
    pub fn json(&self) -> Value {
        let placement = self.0.as_ref().ok();
        let cpu_reason = placement.and_then(Placement::cpu_reason);
        json!({
            "placement": placement,
            "backend": placement.map(Placement::backend),
            "gpu_layers": placement.map(Placement::gpu_layers),
            "cpu_reason": cpu_reason.map(Diagnostic::from),
            "problem": self.0.as_ref().err().map(ToString::to_string),
        })
    }

    pub fn fields(&self) -> Vec<(&'static str, String)> {
        let placement = match &self.0 {
            Ok(placement) => placement,
            Err(error) => {
                let text = error.to_string();
                let (cause, fix) = text.split_once("\nfix: ").unwrap_or((&text, ""));
                return vec![("cannot run", cause.into()), ("fix", fix.into())];
            }
        };
        let context = format!(
            "{} tokens, with {} in all",
            placement.context_size(),
            memory(placement)
        );
        let mut fields = vec![
            ("would run on", placement.to_string()),
            ("context here", context),
        ];
        if let Some(reason) = placement.cpu_reason() {
            fields.extend([
                ("because", reason.cause().into()),
                ("fix", reason.fix().into()),
            ]);
        }
        fields
    }

    /// Under [`COLUMNS`].
    pub fn cells(&self) -> String {
        match &self.0 {
            Ok(plan) => format!("{:>8}  {:>10}  {plan}", plan.context_size(), memory(plan)),
            Err(Error::OutOfMemory(shortfall)) => format!("does not fit: {}", shortfall.cause),
            Err(Error::Source(llama_hip::SourceError::NotFetched { .. })) => {
                "known once `llama-hip pull` has imported it".into()
            }
            Err(error) => error.to_string(),
        }
    }
}

pub const COLUMNS: &str = " context      memory  would run on";

fn memory(placement: &Placement) -> String {
    HumanBytes(placement.devices().iter().map(|it| it.bytes).sum()).to_string()
}
