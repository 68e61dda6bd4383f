//! The work in one pass over a model, and the time that a GPU takes for it.

use super::rates::Rates;
use crate::ModelInfo;
use crate::native::ContextParams;

/// A typical request, by which back ends are compared: its prompt and its reply.
const REQUEST: (usize, f64) = (2048, 400.0);

/// Weights are in units of 10⁹.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    /// The weights that every token is multiplied with.
    pub(crate) dense: f64,
    pub(crate) experts: f64,
    /// The share of the experts that one token uses.
    pub(crate) used: f64,
    /// The weights that cost a token as much as attending to one earlier token.
    attention: f64,
    /// The operations that are too small to count by their weights.
    pub(crate) nodes: f64,
}

impl Work {
    pub(crate) fn of(info: &ModelInfo) -> Self {
        let count = |key| info.by_layer(key).max().unwrap_or(0) as f64;
        let (tensors, layers) = (info.tensors(), count("block_count"));
        let queries = (count("attention.head_count") * count("attention.key_length"))
            .max(count("embedding_length"));
        let attending = layers / count("full_attention_interval").max(1.0);
        Self {
            dense: tensors.dense.weights as f64 / 1e9,
            experts: tensors.experts.weights as f64 / 1e9,
            used: (count("expert_used_count").max(1.0) / count("expert_count").max(1.0)).min(1.0),
            // Keys and values, at half the rate of a plain product.
            attention: 4.0 * queries * attending / 1e9,
            nodes: 12.0 * layers + 10.0 * tensors.expert_blocks.len() as f64,
        }
    }

    /// The weights that one token is multiplied with.
    pub(crate) fn for_a_token(self) -> f64 {
        self.dense + self.experts * self.used
    }

    /// For a batch of `tokens` that follow `depth` others, with all weights on the GPU.
    pub(crate) fn seconds(self, rates: &Rates, tokens: usize, depth: usize) -> f64 {
        let (tokens, usual) = (tokens as f64, ContextParams::USUAL_BATCH as f64);
        // What counts is the tokens that each expert gets.
        let alike = tokens * self.used * Rates::EXPERTS_FOR_EACH_USED;
        let attention = self.attention * tokens * depth as f64;
        self.dense * rates.dense.at(tokens)
            + self.experts / Rates::EXPERTS_FOR_EACH_USED * rates.experts.at(alike)
            + attention * rates.dense.at(usual) / usual
            + self.nodes * rates.node
    }

    pub(super) fn seconds_for_request(self, rates: &Rates) -> f64 {
        let (prompt, reply) = REQUEST;
        let in_batches = |batch| self.seconds(rates, batch, 0) * (prompt / batch) as f64;
        in_batches(ContextParams::USUAL_BATCH).min(in_batches(prompt))
            + reply * self.seconds(rates, 1, 0)
    }
}
