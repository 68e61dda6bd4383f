//! What a draft costs, in passes of the model over one token. docs/performance.md has the measurements.

use crate::model::LocalModel;
use crate::native::ContextParams;
use crate::plan::SpeedModel;

/// A CPU waits for the weights' bytes in a pass, and computes on each weight for a row. This is the
/// cost of a row where a weight has one byte.
const CPU_ROW: f32 = 0.22;
/// Weights of fewer bytes are repacked for this many rows at once, and others cost that much more.
const REPACKED_BYTES: f32 = 0.7;
const TILE: usize = 16;
const OUTSIDE_A_TILE: f32 = 1.6;
/// In a mixture of experts, each token brings weights of its own.
const ROW_OF_EXPERTS: f32 = 0.5;
/// What rates leave out of a row: its attention, its logits' way back, and its sampling.
const SAMPLING: f32 = 0.04;

#[derive(Clone, Copy)]
pub(super) struct CostModel {
    /// For each further token in a pass.
    row: f32,
    outside_a_tile: f32,
    /// Takes the place of those two on a GPU that was measured: each number of rows from one on.
    measured: Option<[f32; ContextParams::DRAFT_ROWS]>,
    /// For a batch of another shape than the last, whose graph must be built and recorded again.
    reshaping: f32,
    /// The least that a draft model's pass takes, however small it is. A head's takes half that, as it has few layers.
    least_pass: f32,
}

impl CostModel {
    pub(super) const GPU: Self = Self {
        row: 0.14,
        outside_a_tile: 1.0,
        measured: None,
        reshaping: 0.9,
        least_pass: 0.2,
    };

    /// As measured on an H200, where rows are nearly free, and a new graph is dear.
    #[cfg(test)]
    pub(super) const FAST_GPU: Self = Self {
        row: 0.03,
        reshaping: 3.0,
        ..Self::GPU
    };

    pub(super) fn cpu(bytes_a_weight: f32) -> Self {
        Self {
            row: CPU_ROW / bytes_a_weight.min(2.0),
            outside_a_tile: if bytes_a_weight < REPACKED_BYTES {
                OUTSIDE_A_TILE
            } else {
                1.0
            },
            measured: None,
            reshaping: 0.15,
            least_pass: 0.02,
        }
    }

    pub(super) fn measured(speed: &SpeedModel) -> Self {
        let pass = |more: usize| {
            (speed.seconds(more + 1, 0) / speed.seconds(1, 0)) as f32 + SAMPLING * more as f32
        };
        Self {
            measured: Some(std::array::from_fn(pass)),
            reshaping: (speed.reshaping() / speed.seconds(1, 0)) as f32,
            ..Self::GPU
        }
    }

    pub(super) fn of(model: &LocalModel) -> Self {
        let (info, speed) = (model.info(), model.plan().layout().speed.as_ref());
        if let Some(speed) = speed.filter(|speed| speed.is_measured()) {
            return Self::measured(speed);
        }
        let cost = if model.plan().context.all_on_gpu {
            Self::GPU
        } else {
            Self::cpu(info.weight_bytes() as f32 / info.parameter_count() as f32)
        };
        match info.hyperparameter("expert_count") {
            Some(2..) => Self {
                row: cost.row.max(ROW_OF_EXPERTS),
                ..cost
            },
            _ => cost,
        }
    }

    /// One pass of `draft`.
    pub(super) fn of_draft(self, model: &LocalModel, draft: &LocalModel) -> f32 {
        let [model, draft] = [model, draft].map(|model| model.info().weight_bytes() as f32);
        (draft / model).max(self.least_pass)
    }

    /// One pass of a head that has this `share` of the weights that a token is multiplied with.
    pub(super) fn of_head(self, share: f32) -> f32 {
        share.max(self.least_pass / 2.0)
    }

    fn of_pass(self, rows: usize) -> f32 {
        if let Some(passes) = &self.measured {
            return passes[rows.clamp(1, passes.len()) - 1];
        }
        let outside = rows % TILE;
        let weighed = (rows - outside) as f32 + outside as f32 * self.outside_a_tile;
        1.0 + self.row * (weighed - self.outside_a_tile)
    }

    /// What a batch of `rows` costs with `drafted` more, as a multiple of what it does without.
    /// Making the drafts takes `making`, and the batch bears the cost of `reshapes` new graphs.
    pub(super) fn factor(self, rows: usize, drafted: usize, making: f32, reshapes: f32) -> f32 {
        (self.of_pass(rows + drafted) + reshapes * self.reshaping + making) / self.of_pass(rows)
    }
}
