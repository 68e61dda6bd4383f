//! Choosing the source and the length of a batch's drafts.

use super::cost_model::CostModel;
use super::draft_head::HeadProposer;
use super::draft_model::DraftModel;
use super::length::best_length;
use super::proposer::{DecodePass, DraftingJob, Proposer};
use super::repetition::NgramProposer;
use super::state::EXPECTED_OF_A_MODEL;
use super::track_record::TrackRecord;
use super::usage::Source;
use crate::generate::cache::KvCacheManager;
use crate::model::LocalModel;
use crate::{Result, Token};

pub(crate) struct Drafter {
    cost: CostModel,
    proposers: Vec<Box<dyn Proposer>>,
    /// By source.
    track_records: [TrackRecord; Source::COUNT],
    /// A head's accuracy is mostly its own, so each reply starts from what the last one found.
    head_chance: f32,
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
            head_chance: EXPECTED_OF_A_MODEL,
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
        (jobs.iter_mut()).for_each(|job| job.state.share_head_chance(&mut self.head_chance));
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
