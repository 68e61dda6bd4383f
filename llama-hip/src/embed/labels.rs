//! From the outputs of a reranker's head to one score.

use crate::{Error, MetadataValue, ModelInfo, Result};

/// llama.cpp ends the heads of these with a softmax.
const GIVE_PROBABILITIES: [&str; 2] = ["qwen3", "qwen3vl"];
/// What the label of a text that answers the query is called.
const RELEVANT: [&str; 6] = ["yes", "true", "relevant", "positive", "label_1", "1"];

pub(super) struct Labels {
    are_probabilities: bool,
    relevant: usize,
}

impl Labels {
    pub(super) fn of(info: &ModelInfo) -> Result<Self> {
        let key = format!("{}.classifier.output_labels", info.architecture());
        let names: Vec<_> = match info.get(&key) {
            Some(MetadataValue::List(names)) => names.map(|name| name.to_string()).collect(),
            _ => Vec::new(),
        };
        let are_probabilities = GIVE_PROBABILITIES.contains(&info.architecture());
        if are_probabilities && names.len() < 2 {
            return Err(Error::Unsupported {
                action: "rerank texts: its head has one label, for which llama.cpp always gives 1",
                fix: "use a GGUF of the model whose head has the labels yes and no",
            });
        }
        let is_relevant = |name: &String| RELEVANT.contains(&&*name.to_lowercase());
        Ok(Self {
            are_probabilities,
            relevant: names.iter().position(is_relevant).unwrap_or(0),
        })
    }

    /// A score, and the same from 0 to 1.
    pub(super) fn score(&self, outputs: &[f32]) -> (f32, f64) {
        let own = outputs.get(self.relevant).copied().unwrap_or(f32::NAN);
        if self.are_probabilities {
            return (own, own.into());
        }
        // One logit of several means nothing alone: the score is its log-odds against the others.
        let others = (outputs.iter().enumerate()).filter(|&(label, _)| label != self.relevant);
        let odds_against: f64 = others.map(|(_, logit)| f64::from(logit - own).exp()).sum();
        let logit = match outputs.len() {
            1 => own,
            _ => -odds_against.ln() as f32,
        };
        (logit, 1.0 / (1.0 + f64::from(-logit).exp()))
    }
}
