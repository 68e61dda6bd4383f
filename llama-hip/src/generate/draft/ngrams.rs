//! Finds the earlier place that the end of a text repeats.

use std::collections::HashMap;

use crate::Token;

/// A shorter match is too seldom right to pay for its row.
const SHORTEST: usize = 3;
/// A longer one says no more.
const LONGEST: usize = 32;
/// How many of the latest places are compared.
const CANDIDATES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NgramMatch {
    /// Where the tokens that followed it start.
    pub(super) next: usize,
    pub(super) length: usize,
}

/// The places of each n-gram, as chains of the positions after them. Zero ends a chain.
#[derive(Default)]
pub(super) struct NgramIndex {
    latest: HashMap<[Token; SHORTEST], u32>,
    /// For each position from 1 on.
    earlier: Vec<u32>,
    best: Option<NgramMatch>,
}

impl NgramIndex {
    pub(super) fn new(text: &[Token]) -> Self {
        let mut ngrams = Self::default();
        (1..text.len()).for_each(|length| ngrams.index(&text[..length]));
        ngrams.push(text);
        ngrams
    }

    /// The tokens that it knows.
    pub(super) fn len(&self) -> usize {
        self.earlier.len()
    }

    pub(super) fn best(&self) -> Option<NgramMatch> {
        self.best
    }

    fn index(&mut self, text: &[Token]) {
        let ngram = text.last_chunk();
        let earlier = ngram.and_then(|&ngram| self.latest.insert(ngram, text.len() as u32));
        self.earlier.push(earlier.unwrap_or(0));
    }

    /// `text` has one token more than it knows.
    pub(super) fn push(&mut self, text: &[Token]) {
        self.index(text);
        let earlier = |&place: &usize| Some(self.earlier[place - 1] as usize).filter(|&it| it > 0);
        let chain = std::iter::successors(earlier(&text.len()), earlier).take(CANDIDATES);
        let measure = |next: usize| {
            let pairs = text[..next].iter().rev().zip(text.iter().rev());
            let length = pairs.take(LONGEST).take_while(|(a, b)| a == b).count();
            NgramMatch { next, length }
        };
        // The first of the longest wins, so a copy keeps to its source through lines that repeat.
        let followed = self.best.map(|best| best.next + 1);
        self.best = (followed.into_iter().chain(chain).map(measure))
            .filter(|found| found.length >= SHORTEST)
            .min_by_key(|found| LONGEST - found.length);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_copy_keeps_to_its_source_through_lines_that_repeat() {
        let line = |number| [vec![1; 40], vec![number]].concat();
        let source: Vec<_> = (10..40).flat_map(line).collect();
        let mut text = [&[7, 8, 9], &source[..], &[0, 7, 8, 9]].concat();
        let mut ngrams = NgramIndex::new(&text);
        for &token in &source {
            assert_eq!(text[ngrams.best().unwrap().next], token);
            text.push(token);
            ngrams.push(&text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_match_is_found_exactly_when_the_end_has_occurred_before(text in prop::collection::vec(0..4u32, 1..120)) {
            let mut ngrams = NgramIndex::new(&text[..1]);
            for text in (2..=text.len()).map(|length| &text[..length]) {
                ngrams.push(text);
                let repeats = text[..text.len() - 1].windows(SHORTEST).any(|ngram| text.ends_with(ngram));
                prop_assert_eq!(ngrams.best().is_some(), repeats);
                if let Some(NgramMatch { next, length }) = ngrams.best() {
                    prop_assert!(next < text.len() && text.ends_with(&text[next - length..next]));
                }
            }
        }
    }
}
