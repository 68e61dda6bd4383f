//! How long a source's drafts should be.

use super::cost_model::CostModel;
use super::proposer::{DecodePass, Terms};
use crate::native::ContextParams;

/// Few shapes, so that graphs are often reused, and in the fours that a CPU multiplies at once.
const LENGTHS: &[usize] = &[1, 3, 7, 11, 15];
/// A steady source keeps its length for long, and so has a finer choice.
const STEADY_LENGTHS: &[usize] = &[1, 2, 3, 4, 5, 6, 7];
/// The steps that a new length is expected to last, from any other source and from a steady one.
const LASTING_STEPS: (f32, f32) = (3.0, 20.0);

/// The greatest expected speed-up, and the length that gives it. `accepted` counts over all jobs.
pub(super) fn best_length(
    pass: DecodePass,
    cost: CostModel,
    (terms, last_length): (Terms, usize),
    accepted: impl Fn(usize) -> f32,
) -> (f32, usize) {
    let (lengths, lasting_steps) = match terms.is_steady {
        false => (LENGTHS, LASTING_STEPS.0),
        true => (STEADY_LENGTHS, LASTING_STEPS.1),
    };
    let gain = |length: usize| {
        let tokens = 1.0 + accepted(length) / pass.jobs as f32;
        let reshapes = f32::from(length != last_length) / lasting_steps;
        tokens
            / cost.factor(
                pass.rows,
                length * pass.slots,
                terms.cost * length as f32,
                reshapes,
            )
    };
    (lengths
        .iter()
        .chain([&last_length])
        .map(|&length| length.min(pass.room)))
    .filter(|length| pass.rows + length * pass.slots <= ContextParams::DRAFT_ROWS)
    .map(|length| (gain(length), length))
    .fold(
        (1.0, 0),
        |best, next| if next.0 > best.0 { next } else { best },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Token;
    use crate::generate::draft::acceptance::accepted;
    use crate::generate::draft::repetition::NgramProposer;
    use crate::generate::draft::state::{DraftState, EXPECTED_OF_A_MODEL};
    use crate::generate::draft::usage::Source;

    const NGRAMS: (Terms, usize) = (NgramProposer::TERMS, 0);
    const HEAD: Terms = Terms {
        cost: 0.15,
        is_steady: true,
    };
    const ALONE: DecodePass = DecodePass {
        jobs: 1,
        slots: 1,
        rows: 1,
        room: 7,
    };

    #[test]
    fn a_head_drafts_further_the_more_often_it_is_right_and_keeps_its_length_in_a_tie() {
        let length = |chance, last_length| {
            let expected = |length| accepted(std::iter::repeat(chance), length);
            best_length(ALONE, CostModel::GPU, (HEAD, last_length), expected).1
        };
        assert_eq!(
            [0.2, 0.5, 0.78, 0.99].map(|chance| length(chance, 0)),
            [0, 1, 3, 7]
        );
        assert_eq!([2, 3].map(|last| length(0.72, last)), [2, 3]);
    }

    /// The lengths for some replies of 200 tokens, from a head that is right so many times in a hundred.
    fn lengths_of_replies(cost: CostModel, accuracy: usize) -> Vec<Vec<usize>> {
        let mut rng = ::tests::Rng::new(1);
        let (mut head_chance, mut length) = (EXPECTED_OF_A_MODEL, 0);
        let reply = |_| {
            let (mut text, mut lengths) = (vec![0], Vec::new());
            let mut state = DraftState::new(&text);
            while text.len() < 200 {
                state.follow(&text);
                state.share_head_chance(&mut head_chance);
                let chance = state.chance_of(Source::Head);
                let expected = |length| accepted(std::iter::repeat(chance), length);
                length = best_length(ALONE, cost, (HEAD, length), expected).1;
                lengths.push(length);

                let draft = Vec::from_iter((text.len() as Token..).take(length));
                state.await_verdict(Source::Head, &draft);
                let right = draft.into_iter().take_while(|_| rng.below(100) < accuracy);
                text.extend(right.chain([0]));
            }
            lengths
        };
        (0..40).map(reply).collect()
    }

    #[test]
    fn a_heads_lengths_lose_little_to_the_best_fixed_one() {
        let loss = |cost: CostModel, accuracy: usize| {
            let chances = std::iter::repeat(accuracy as f32 / 100.0);
            let tokens = |length| 1.0 + accepted(chances.clone(), length);
            let time =
                |length, reshapes| cost.factor(1, length, HEAD.cost * length as f32, reshapes);
            let (mut all_tokens, mut all_time) = (0.0, 0.0);
            for pair in lengths_of_replies(cost, accuracy)
                .iter()
                .flat_map(|it| it.windows(2))
            {
                all_tokens += tokens(pair[1]);
                all_time += time(pair[1], f32::from(pair[0] != pair[1]));
            }
            let fixed = (0..=ALONE.room).map(|length| tokens(length) / time(length, 0.0));
            1.0 - all_tokens / all_time / fixed.fold(0.0, f32::max)
        };
        for cost in [CostModel::GPU, CostModel::FAST_GPU, CostModel::cpu(0.6)] {
            let losses = [30, 50, 65, 80, 92].map(|accuracy| loss(cost, accuracy));
            assert!(losses.iter().all(|&loss| loss < 0.03), "{losses:?}");
        }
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
            best_length(pass, cost, NGRAMS, all).1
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

        let file = ::tests::Synthetic::qwen3_30b_a3b()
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
            best_length(pass, cost, NGRAMS, |length| {
                accepted(std::iter::repeat(0.98), length)
            })
            .1
        };
        assert_eq!([1.0, 2.0].map(length), [15, 7]);
    }
}
