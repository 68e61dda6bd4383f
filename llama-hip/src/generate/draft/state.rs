//! What one job has learnt about its drafts.

use super::acceptance::AcceptanceRate;
use super::ngrams::NgramIndex;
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
const EXPECTED_OF_A_MODEL: f32 = 0.75;

pub(crate) struct DraftState {
    ngrams: NgramIndex,
    by_length: [AcceptanceRate; EXPECTED.len()],
    of_model: AcceptanceRate,
    /// What the draft model last proposed, and has not been told the truth about.
    from_model: Vec<Token>,
}

fn class(length: usize) -> usize {
    EXPECTED.partition_point(|&(shortest, _)| shortest <= length) - 1
}

impl DraftState {
    /// `prompt` is not empty.
    pub(crate) fn new(prompt: &[Token]) -> Self {
        Self {
            ngrams: NgramIndex::new(prompt),
            by_length: EXPECTED.map(|(_, chance)| AcceptanceRate::expecting(chance)),
            of_model: AcceptanceRate::expecting(EXPECTED_OF_A_MODEL),
            from_model: Vec::new(),
        }
    }

    /// Learns from what `text` has gained. Each match is scored, drafted or not, so that costs no row.
    pub(crate) fn follow(&mut self, text: &[Token]) {
        let known = self.ngrams.len();
        self.of_model.fade();
        for (draft_token, &token) in self.from_model.drain(..).zip(&text[known..]) {
            self.of_model.record(draft_token == token);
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

    pub(super) fn chance_of_model(&self) -> f32 {
        self.of_model.chance()
    }

    pub(super) fn await_verdict(&mut self, from_model: &[Token]) {
        from_model.clone_into(&mut self.from_model);
    }
}
