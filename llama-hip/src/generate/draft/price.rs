//! What a draft costs, in passes of the model over one token.

use crate::Model;

#[derive(Clone, Copy)]
pub(super) struct Price {
    /// For each further token in a pass.
    row: f32,
    /// For a batch of another shape than the last, whose graph must be built again.
    reshaping: f32,
    /// The least that a draft model's pass takes, however small it is.
    least_pass: f32,
}

impl Price {
    pub(super) const GPU: Self = Self {
        row: 0.14,
        reshaping: 0.3,
        least_pass: 0.2,
    };
    const CPU: Self = Self {
        row: 0.3,
        reshaping: 0.05,
        least_pass: 0.02,
    };
    /// In a mixture of experts, each token brings weights of its own.
    const ROW_OF_EXPERTS: f32 = 0.5;

    pub(super) fn of(model: &Model) -> Self {
        let price = if model.plan().context.all_on_gpu {
            Self::GPU
        } else {
            Self::CPU
        };
        match model.info().hyperparameter("expert_count") {
            Some(2..) => Self {
                row: Self::ROW_OF_EXPERTS,
                ..price
            },
            _ => price,
        }
    }

    /// One pass of `draft`.
    pub(super) fn of_draft(self, model: &Model, draft: &Model) -> f32 {
        let [model, draft] = [model, draft].map(|model| model.info().weight_bytes() as f32);
        (draft / model).max(self.least_pass)
    }

    /// What a batch of `rows` costs with `drafted` more, as a multiple of what it does without.
    /// Making the drafts takes `making`.
    pub(super) fn factor(self, rows: usize, drafted: usize, making: f32) -> f32 {
        let plain = 1.0 + self.row * (rows - 1) as f32;
        1.0 + (self.reshaping + self.row * drafted as f32 + making) / plain
    }
}
