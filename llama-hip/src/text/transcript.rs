//! Turns generated tokens into text that is safe to show: whole characters, and no part of a stop string.

use crate::Token;

/// Text, and the offsets in it at which tokens start.
#[derive(Debug, Default)]
pub(crate) struct Span {
    pub(crate) text: String,
    pub(crate) starts: Vec<(usize, Token)>,
}

impl Span {
    pub(crate) fn append(&mut self, other: Self) {
        let shift = self.text.len();
        self.starts.extend(
            other
                .starts
                .iter()
                .map(|&(offset, token)| (offset + shift, token)),
        );
        self.text += &other.text;
    }

    fn split_off(&mut self, at: usize) -> Self {
        let later = self.starts.partition_point(|&(offset, _)| offset < at);
        Self {
            text: self.text.split_off(at),
            starts: self
                .starts
                .drain(later..)
                .map(|(offset, token)| (offset - at, token))
                .collect(),
        }
    }
}

pub(crate) struct Transcript {
    stops: Vec<String>,
    /// How many of them are the caller's, and the one of those that appeared.
    callers: usize,
    pub(crate) stop: Option<String>,
    /// The first bytes of a character.
    incomplete: Vec<u8>,
    unreleased: Span,
}

impl Transcript {
    pub(crate) fn new(stops: Vec<String>) -> Self {
        Self {
            callers: stops.len(),
            stop: None,
            stops,
            incomplete: Vec::new(),
            unreleased: Span::default(),
        }
    }

    pub(crate) fn add_stops(&mut self, stops: Vec<String>) {
        self.stops
            .extend(stops.into_iter().filter(|stop| !stop.is_empty()));
    }

    /// Says whether a stop string appeared. If so, the text ends just before it.
    pub(crate) fn push(&mut self, token: Token, piece: &[u8]) -> bool {
        let Span { text, starts } = &mut self.unreleased;
        self.incomplete.extend(piece);
        let mut chunks = self.incomplete.utf8_chunks().peekable();
        let mut kept = 0;
        while let Some(chunk) = chunks.next() {
            text.push_str(chunk.valid());
            match str::from_utf8(chunk.invalid()) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() && chunks.peek().is_none() => {
                    kept = chunk.invalid().len()
                }
                Err(_) => text.push(char::REPLACEMENT_CHARACTER),
            }
        }
        self.incomplete.drain(..self.incomplete.len() - kept);
        if !piece.is_empty() && kept == 0 && text.as_bytes().ends_with(piece) {
            starts.push((text.len() - piece.len(), token));
        }

        let found = self
            .stops
            .iter()
            .zip(0..)
            .filter_map(|(stop, index)| Some((text.find(stop)?, index)));
        let Some((at, index)) = found.min() else {
            return false;
        };
        self.unreleased.split_off(at);
        self.stop = self.stops[..self.callers].get(index).cloned();
        true
    }

    /// The text that cannot be the start of a stop string.
    pub(crate) fn release(&mut self) -> Span {
        let text = &self.unreleased.text;
        let could_stop = |&at: &usize| self.stops.iter().any(|stop| stop.starts_with(&text[at..]));
        let at = text
            .char_indices()
            .map(|(at, _)| at)
            .find(could_stop)
            .unwrap_or(text.len());
        let held = self.unreleased.split_off(at);
        std::mem::replace(&mut self.unreleased, held)
    }

    /// All that is left, but for a character that was cut short.
    pub(crate) fn release_all(&mut self) -> Span {
        std::mem::take(&mut self.unreleased)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn stream(bytes: &[u8], piece_size: usize, stops: &[&str]) -> (String, bool) {
        let mut transcript = Transcript::new(stops.iter().map(|&stop| stop.to_owned()).collect());
        let mut text = String::new();
        let stopped = bytes.chunks(piece_size).any(|piece| {
            let stopped = transcript.push(0, piece);
            text += &transcript.release().text;
            stopped
        });
        (text + &transcript.release_all().text, stopped)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_bytes_in_any_pieces_decode_as_they_would_whole(mut bytes: Vec<u8>, piece_size in 1..6usize) {
            bytes.push(b'.');
            prop_assert_eq!(stream(&bytes, piece_size, &[]).0, String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn text_ends_just_before_a_stop_string(text in "[ab显🦙]{0,12}", stop in "[ab显🦙]{1,3}", piece_size in 1..9usize) {
            let expected = text.split(&stop).next().unwrap().to_owned();
            prop_assert_eq!(stream(text.as_bytes(), piece_size, &[&stop]), (expected, text.contains(&stop)));
        }
    }

    #[test]
    fn a_character_cut_short_at_the_end_is_left_out() {
        assert_eq!(stream(&"显卡".as_bytes()[..5], 1, &[]).0, "显");
    }

    #[test]
    fn token_starts_follow_text_that_was_held_back() {
        let mut transcript = Transcript::new(vec!["<x".into()]);
        transcript.push(1, b"a");
        transcript.push(2, b"<");
        let mut span = transcript.release();
        transcript.push(3, b"b");
        span.append(transcript.release());
        assert_eq!(
            (span.text.as_str(), span.starts),
            ("a<b", vec![(0, 1), (1, 2), (2, 3)])
        );
    }
}
