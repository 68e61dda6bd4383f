//! Choosing the source and the length of a batch's drafts.

use super::cost_model::CostModel;
use super::draft_head::HeadProposer;
use super::draft_model::DraftModel;
use super::proposer::{DecodePass, DraftingJob, Proposer, Terms};
use super::repetition::NgramProposer;
use super::track_record::TrackRecord;
use super::usage::Source;
use crate::generate::cache::KvCacheManager;
use crate::model::LocalModel;
use crate::native::ContextParams;
use crate::{Result, Token};

/// Few shapes, so that graphs are often reused, and in the fours that a CPU multiplies at once.
const LENGTHS: &[usize] = &[1, 3, 7, 11, 15];
/// A steady source keeps its length for long, and so has a finer choice.
const STEADY_LENGTHS: &[usize] = &[1, 2, 3, 4, 5, 6, 7];
/// The steps that a new length is expected to last, from any other source and from a steady one.
const LASTING_STEPS: (f32, f32) = (3.0, 20.0);

pub(crate) struct Drafter {
    cost: CostModel,
    proposers: Vec<Box<dyn Proposer>>,
    /// By source.
    track_records: [TrackRecord; Source::COUNT],
    last_length: usize,
}

impl Drafter {
    pub(crate) fn new(model: &LocalModel) -> Result<Self> {
        let cost = CostModel::of(model);
        let mut proposers: Vec<Box<dyn Proposer>> = vec![Box::new(NgramProposer)];
        if let Some(share) = model.weights().head_share {
            proposers.push(Box::new(HeadProposer {
                cost: cost.of_head(share),
            }));
        }
        if let Some(draft) = model.draft() {
            proposers.push(Box::new(DraftModel::new(
                draft,
                cost.of_draft(model, draft),
            )?));
        }
        Ok(Self {
            cost,
            proposers,
            track_records: Default::default(),
            last_length: 0,
        })
    }

    /// A draft, which may be empty, for each of `jobs`. `None` if no source would make the batch faster.
    pub(crate) fn draft(
        &mut self,
        pass: DecodePass,
        jobs: &mut [DraftingJob<'_>],
        cache: &mut KvCacheManager,
    ) -> Option<(Source, Vec<Vec<Token>>)> {
        for (source, record) in self.track_records.iter_mut().enumerate() {
            let verdicts = jobs.iter().filter_map(|job| job.state.verdict);
            record.record(verdicts.filter(|it| it.0 as usize == source).map(|it| it.1));
        }
        let drafted = self.best_drafts(pass, jobs, cache);
        let probed = drafted.is_none().then(|| self.probe(pass, jobs, cache));
        if let Some((source, drafts)) = drafted.as_ref().or(probed.flatten().as_ref()) {
            (jobs.iter_mut().zip(drafts))
                .for_each(|(job, draft)| job.state.await_verdict(*source, draft));
        }
        drafted
    }

    fn best_drafts(
        &mut self,
        pass: DecodePass,
        jobs: &[DraftingJob<'_>],
        cache: &mut KvCacheManager,
    ) -> Option<(Source, Vec<Vec<Token>>)> {
        let last_length = std::mem::take(&mut self.last_length);
        let mut offers = Vec::from_iter(self.proposers.iter_mut().filter_map(|proposer| {
            let is_failing = self.track_records[proposer.source() as usize].is_failing();
            let terms =
                (proposer.terms(pass, jobs, cache)).filter(|it| !(it.is_steady && is_failing))?;
            let expected = |length| jobs.iter().map(|job| proposer.expected(job, length)).sum();
            let (gain, length) = best_length(pass, self.cost, (terms, last_length), expected);
            (length > 0).then_some((gain, length, proposer))
        }));
        offers.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (source, length, drafts) = offers.into_iter().find_map(|(_, length, proposer)| {
            Some((
                proposer.source(),
                length,
                proposer.propose(jobs, length, cache)?,
            ))
        })?;
        self.last_length = length;
        Some((source, drafts))
    }

    /// One token from a steady source that has been missing. It takes no row, so the batch keeps its shape.
    fn probe(
        &mut self,
        pass: DecodePass,
        jobs: &[DraftingJob<'_>],
        cache: &mut KvCacheManager,
    ) -> Option<(Source, Vec<Vec<Token>>)> {
        self.proposers.iter_mut().find_map(|proposer| {
            let (source, terms) = (proposer.source(), proposer.terms(pass, jobs, cache)?);
            let is_due = terms.is_steady
                && pass.room > 0
                && !jobs.is_empty()
                && self.track_records[source as usize].is_due_for_a_probe();
            Some((source, is_due.then(|| proposer.propose(jobs, 1, cache))??))
        })
    }
}

/// The greatest expected speed-up, and the length that gives it. `accepted` counts over all jobs.
fn best_length(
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
    use crate::generate::draft::acceptance::accepted;

    const NGRAMS: (Terms, usize) = (NgramProposer::TERMS, 0);

    #[test]
    fn a_head_drafts_further_the_more_often_it_is_right_and_keeps_its_length_in_a_tie() {
        let length = |chance, last_length| {
            let pass = DecodePass {
                jobs: 1,
                slots: 1,
                rows: 1,
                room: 7,
            };
            let terms = Terms {
                cost: 0.15,
                is_steady: true,
            };
            let expected = |length| accepted(std::iter::repeat(chance), length);
            best_length(pass, CostModel::GPU, (terms, last_length), expected).1
        };
        assert_eq!(
            [0.2, 0.5, 0.78, 0.99].map(|chance| length(chance, 0)),
            [0, 1, 3, 7]
        );
        assert_eq!([2, 3].map(|last| length(0.72, last)), [2, 3]);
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
