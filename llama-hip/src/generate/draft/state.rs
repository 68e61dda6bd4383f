//! What one job has learnt about its drafts.

use super::acceptance::{AcceptanceRate, Smoothing};
use super::ngrams::NgramIndex;
use super::usage::Source;
use crate::Token;

/// From which length of a match on, and how often it is expected to go on.
const EXPECTED: [(usize, f32); 6] = [
    (0, 0.35),
    (4, 0.5),
    (6, 0.65),
    (8, 0.8),
    (16, 0.92),
    (32, 0.96),
];
pub(super) const EXPECTED_OF_A_MODEL: f32 = 0.75;
/// How much of the last reply's difference from that is expected of the head again. Not all, so that it is tried anew once it has stopped paying.
const CARRIED_OVER: f32 = 0.75;

pub(crate) struct DraftState {
    ngrams: NgramIndex,
    by_length: [AcceptanceRate; EXPECTED.len()],
    /// By source.
    rates: [AcceptanceRate; Source::COUNT],
    has_drafted: bool,
    /// The last draft, until the truth is known.
    proposed: (Source, Vec<Token>),
    /// Whether the first token of the draft before that was right, if the last step had one.
    pub(super) verdict: Option<(Source, bool)>,
}

fn class(length: usize) -> usize {
    EXPECTED.partition_point(|&(shortest, _)| shortest <= length) - 1
}

impl DraftState {
    /// `prompt` is not empty.
    pub(crate) fn new(prompt: &[Token]) -> Self {
        let expecting = |chance| AcceptanceRate::expecting(chance, Smoothing::QUICK);
        Self {
            ngrams: NgramIndex::new(prompt),
            by_length: EXPECTED.map(|(_, chance)| expecting(chance)),
            rates: [expecting(EXPECTED_OF_A_MODEL); Source::COUNT],
            has_drafted: false,
            proposed: Default::default(),
            verdict: None,
        }
    }

    /// At its first step, it expects of the head about what the `latest` job found. At later ones, it is that job.
    pub(super) fn share_head_chance(&mut self, latest: &mut f32) {
        let rate = &mut self.rates[Source::Head as usize];
        if std::mem::replace(&mut self.has_drafted, true) {
            *latest = rate.chance();
        } else {
            let expected = EXPECTED_OF_A_MODEL + CARRIED_OVER * (*latest - EXPECTED_OF_A_MODEL);
            *rate = AcceptanceRate::expecting(expected, Smoothing::STEADY);
        }
    }

    /// Learns from what `text` has gained. Each match is scored, drafted or not, so that costs no row.
    pub(crate) fn follow(&mut self, text: &[Token]) {
        let known = self.ngrams.len();
        self.rates.iter_mut().for_each(AcceptanceRate::fade);
        let (source, draft) = std::mem::take(&mut self.proposed);
        let first = draft.first().zip(text.get(known));
        self.verdict = first.map(|(drafted, chosen)| (source, drafted == chosen));
        for (draft_token, &token) in draft.into_iter().zip(&text[known..]) {
            self.rates[source as usize].record(draft_token == token);
            if draft_token != token {
                break;
            }
        }
        for (position, &token) in text.iter().enumerate().skip(known) {
            if let Some(best) = self.ngrams.best() {
                self.by_length[class(best.length)].record(text[best.next] == token);
            }
            self.ngrams.push(&text[..=position]);
        }
    }

    /// For each token of [`repetition`](Self::repetition), its chance if those before it are right.
    pub(super) fn chances_of_repetition(&self) -> impl Iterator<Item = f32> {
        let lengths = self
            .ngrams
            .best()
            .into_iter()
            .flat_map(|best| best.length..);
        lengths.map(|length| self.by_length[class(length)].chance())
    }

    /// What followed the earlier place that the end of `text` repeats.
    pub(super) fn repetition(&self, text: &[Token]) -> impl Iterator<Item = Token> {
        let followed = self
            .ngrams
            .best()
            .map_or(&[][..], |best| &text[best.next..]);
        followed.iter().copied().cycle()
    }

    /// The chance of each token from that source, if those before it are right.
    pub(super) fn chance_of(&self, source: Source) -> f32 {
        self.rates[source as usize].chance()
    }

    pub(super) fn await_verdict(&mut self, source: Source, draft: &[Token]) {
        self.proposed = (source, draft.to_vec());
    }
}
