//! How long a batch takes under one placement, by the GPU's rates.

use crate::device::{Rates, Work};
use crate::native::ContextParams;

/// From this many tokens on, ggml uploads the host's weights and computes on the GPU.
const UPLOADING: usize = 32;
/// What running streams may have to wait, less a margin for the estimate.
const LONGEST_PAUSE: f64 = 0.2;
/// What a cancel may have to wait. A hybrid's batch takes a fifth longer than its estimate.
const LONGEST_PART: f64 = 0.15;
/// A wait that nobody notices.
const INSTANT: f64 = 0.05;
/// This is the host's work, and was measured with CUDA's graphs.
const RESHAPING_A_NODE: f64 = 30e-6;

/// The weights on the host. Shares are of the whole model's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HostPart {
    pub(super) dense_share: f64,
    pub(super) dense_bytes: f64,
    pub(super) expert_share: f64,
    pub(super) expert_bytes: f64,
    /// Those on the GPU whose experts are not.
    pub(super) expert_layers: f64,
    pub(super) is_pinned: bool,
    pub(super) cache_bytes: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct SpeedModel {
    pub(super) work: Work,
    pub(super) rates: Rates,
    pub(super) host: HostPart,
}

impl SpeedModel {
    /// With every weight on the GPU.
    pub(crate) fn new(work: Work, rates: Rates) -> Self {
        Self {
            work,
            rates,
            host: HostPart::default(),
        }
    }

    pub(crate) fn is_measured(&self) -> bool {
        self.rates.are_measured
    }

    /// For a batch of `tokens` that follow `depth` others.
    pub(crate) fn seconds(&self, tokens: usize, depth: usize) -> f64 {
        let Self { work, rates, host } = self;
        let uncached = 1.0 - (host.cache_bytes / host.expert_bytes.max(1.0)).min(1.0);
        let trips =
            host.expert_layers * rates.trip * if host.cache_bytes > 0.0 { 3.0 } else { 2.0 };
        let on_host = if tokens >= UPLOADING {
            host.dense_bytes / self.upload() + uncached * self.uploading_experts(tokens)
        } else {
            let (computing, uploading) = (
                self.computing_experts(tokens),
                self.uploading_experts(tokens),
            );
            // Some experts are used far more than others, so half of them serve about three uses in four.
            let experts = match host.cache_bytes > 0.0 {
                true => uncached.powi(2) * computing * uploading / (computing + uploading),
                false => computing,
            };
            host.dense_share * work.dense * rates.cpu.at(tokens as f64) + experts
        };
        work.seconds(rates, tokens, depth) + on_host + trips
    }

    /// The most tokens, up to `batch`, that hold other requests up for no more than a moment.
    pub(crate) fn short_batch(&self, batch: usize, depth: usize) -> usize {
        const LEAST: usize = 8;
        let halvings = std::iter::successors(Some(batch), |&tokens| {
            Some(tokens / 2).filter(|&half| half >= UPLOADING)
        });
        let mut sizes = halvings.chain([UPLOADING - 1, 2 * LEAST]);
        (sizes.find(|&tokens| self.seconds(tokens, depth) <= LONGEST_PAUSE)).unwrap_or(LEAST)
    }

    /// The share of a batch that the GPU may get at once. `None` if all of it, and the batch that is queued
    /// behind it, delay a cancel only for a moment.
    pub(crate) fn part(&self, tokens: usize, depth: usize) -> Option<f32> {
        let seconds = (tokens > ContextParams::DRAFT_ROWS).then(|| self.seconds(tokens, depth))?;
        (2.0 * seconds > LONGEST_PAUSE).then(|| (LONGEST_PART / seconds) as f32)
    }

    /// The tokens of a prompt that take as long as one more batch does.
    pub(crate) fn tokens_for_a_batch(&self) -> usize {
        let usual = ContextParams::USUAL_BATCH;
        let each = self.work.seconds(&self.rates, usual, 0) / usual as f64;
        (self.seconds(2 * UPLOADING, 0) / each) as usize
    }

    /// The tokens of a prompt that the GPU reads before anybody notices.
    pub(crate) fn tokens_in_an_instant(&self) -> usize {
        let mut counts = (0..=ContextParams::USUAL_BATCH).rev().step_by(UPLOADING);
        (counts.find(|&tokens| self.seconds(tokens, 0) < INSTANT)).unwrap_or(0)
    }

    /// The seconds to set up a batch of another shape than the last, and to record its graph again.
    pub(crate) fn reshaping(&self) -> f64 {
        self.work.nodes * RESHAPING_A_NODE
    }

    /// So that the CPU and the uploads finish together, in steps of five.
    pub(super) fn cpu_percent(&self) -> u8 {
        let (computing, uploading) = (self.computing_experts(1), self.uploading_experts(1));
        ((20.0 * uploading / (computing + uploading)) as u8).min(19) * 5
    }

    fn upload(&self) -> f64 {
        match self.host.is_pinned {
            true => self.rates.pinned_upload,
            false => self.rates.mapped_upload,
        }
    }

    fn computing_experts(&self, tokens: usize) -> f64 {
        self.host.expert_share
            * self.work.experts
            * self.work.used
            * self.rates.cpu.at(tokens as f64)
    }

    fn uploading_experts(&self, tokens: usize) -> f64 {
        let touched = 1.0 - (1.0 - self.work.used).powf(tokens as f64);
        touched * self.host.expert_bytes / self.upload()
    }
}
