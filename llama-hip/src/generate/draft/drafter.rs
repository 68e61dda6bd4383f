//! Choosing the source and the length of a batch's drafts.

use super::DraftState;
use super::cost_model::CostModel;
use super::draft_model::DraftModel;
use crate::native::ContextParams;
use crate::{Model, Result, Token};

/// Few shapes, so that graphs are often reused, and in the fours that a CPU multiplies at once.
const LENGTHS: [usize; 5] = [1, 3, 7, 11, 15];

/// A batch in which every job generates.
#[derive(Clone, Copy)]
pub(crate) struct DecodePass {
    pub(crate) jobs: usize,
    /// With the idle ones between them. Drafts make each as much longer.
    pub(crate) slots: usize,
    pub(crate) rows: usize,
    /// The longest draft that all have room for.
    pub(crate) room: usize,
}

pub(crate) struct Drafter {
    cost: CostModel,
    /// With the cost of its pass.
    draft_model: Option<(Box<DraftModel>, f32)>,
}

impl Drafter {
    pub(crate) fn new(model: &Model) -> Result<Self> {
        let cost = CostModel::of(model);
        let start = |draft| {
            DraftModel::new(draft).map(|small| (Box::new(small), cost.of_draft(model, draft)))
        };
        Ok(Self {
            cost,
            draft_model: model.draft().map(start).transpose()?,
        })
    }

    /// A draft, which may be empty, for each of the jobs that speculate.
    pub(crate) fn draft(
        &mut self,
        pass: DecodePass,
        jobs: &mut [(&mut DraftState, &[Token])],
    ) -> Vec<Vec<Token>> {
        let (gain, length) = best_length(pass, self.cost, 0.0, |length| {
            let accepted = |(draft_state, _): &(&mut DraftState, _)| {
                accepted(draft_state.chances_of_repetition(), length)
            };
            jobs.iter().map(accepted).sum()
        });
        // Its passes are not shared, so it serves a lone job.
        if let (Some((model, cost)), [(draft_state, text)], 1) =
            (&mut self.draft_model, &mut *jobs, pass.jobs)
        {
            let chances = std::iter::repeat(draft_state.chance_of_model());
            let (its_gain, length) = best_length(pass, self.cost, *cost, |length| {
                accepted(chances.clone(), length)
            });
            if its_gain > gain && model.catches_up(text) {
                let draft = model.draft(text, length);
                draft_state.await_verdict(&draft);
                return vec![draft];
            }
        }
        (jobs.iter())
            .map(|(draft_state, text)| draft_state.repetition(text).take(length).collect())
            .collect()
    }
}

/// How many of the first `length` tokens are expected to be accepted.
fn accepted(chances: impl Iterator<Item = f32>, length: usize) -> f32 {
    let reached = chances.take(length).scan(1.0, |reached, chance| {
        *reached *= chance;
        Some(*reached)
    });
    reached.sum()
}

/// The greatest expected speed-up, and the length that gives it. `accepted` counts over all jobs,
/// and each token of a draft takes `making`.
fn best_length(
    pass: DecodePass,
    cost: CostModel,
    making: f32,
    accepted: impl Fn(usize) -> f32,
) -> (f32, usize) {
    let gain = |length: usize| {
        let tokens = 1.0 + accepted(length) / pass.jobs as f32;
        tokens / cost.factor(pass.rows, length * pass.slots, making * length as f32)
    };
    (LENGTHS.into_iter().map(|length| length.min(pass.room)))
        .filter(|length| pass.rows + length * pass.slots <= ContextParams::DRAFT_ROWS)
        .map(|length| (gain(length), length))
        .fold(
            (1.0, 0),
            |best, next| if next.0 > best.0 { next } else { best },
        )
}

#[test]
fn drafts_grow_with_their_chances_and_shrink_as_the_batch_fills() {
    let length = |cost, jobs, chance| {
        let pass = DecodePass {
            jobs,
            slots: jobs,
            rows: jobs,
            room: 100,
        };
        let all = |length| jobs as f32 * accepted(std::iter::repeat(chance), length);
        best_length(pass, cost, 0.0, all).1
    };
    assert_eq!(
        [0.2, 0.7, 0.85, 0.99].map(|chance| length(CostModel::GPU, 1, chance)),
        [0, 3, 7, 15]
    );
    assert_eq!(
        [2, 4, 8, 16, 17].map(|jobs| length(CostModel::GPU, jobs, 0.99)),
        [15, 7, 3, 1, 0]
    );
    assert_eq!(
        [0.5, 0.8, 0.96].map(|chance| length(CostModel::cpu(0.6), 1, chance)),
        [0, 1, 15]
    );
}

/// As public figures have it for a Strix Halo, whose Vulkan driver halves its speed from 8 rows to 9.
#[test]
fn drafts_stay_below_a_measured_cliff() {
    use crate::device::{Curve, Rates, Work};
    use crate::plan::SpeedModel;

    let file = tests::Synthetic::qwen3_30b_a3b()
        .small_vocabulary()
        .sparse_file();
    let work = Work::of(&crate::ModelInfo::read(&file).unwrap());
    let length = |cliff: f64| {
        let experts = vec![
            (1.0, 3e-3),
            (8.0, 0.012),
            (9.0, 0.013 * cliff),
            (32.0, 0.025 * cliff),
        ];
        let rates = Rates {
            experts: Curve::new(experts).unwrap(),
            ..Rates::default()
        };
        let pass = DecodePass {
            jobs: 1,
            slots: 1,
            rows: 1,
            room: 100,
        };
        let cost = CostModel::measured(&SpeedModel::new(work, rates));
        best_length(pass, cost, 0.0, |length| {
            accepted(std::iter::repeat(0.98), length)
        })
        .1
    };
    assert_eq!([1.0, 2.0].map(length), [15, 7]);
}
