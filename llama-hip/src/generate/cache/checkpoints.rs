//! Places that a model can go back to although its memory cannot be rewound.

use std::sync::Arc;

use super::saved_state::SavedState;

/// What one sequence keeps. A second checkpoint may exceed the bytes.
const MOST: usize = 16;
const MOST_BYTES: usize = 1 << 30;

pub(super) struct Checkpoint {
    /// The number of tokens before it.
    pub(super) length: usize,
    pub(super) state: SavedState,
}

/// By their lengths. The copies of a sequence share them.
#[derive(Clone, Default)]
pub(super) struct Checkpoints {
    kept: Vec<Arc<Checkpoint>>,
    /// Where the first message ends. That is often a system prompt, which other conversations share.
    pub(super) anchor: usize,
}

impl Checkpoints {
    /// The last one within `length`.
    pub(super) fn within(&self, length: usize) -> Option<&Arc<Checkpoint>> {
        self.kept.iter().rfind(|kept| kept.length <= length)
    }

    /// The length of that one, or zero.
    pub(super) fn reach(&self, length: usize) -> usize {
        self.within(length).map_or(0, |kept| kept.length)
    }

    pub(super) fn bytes(&self) -> usize {
        self.kept.iter().map(|kept| kept.state.capacity).sum()
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.kept.retain(|kept| kept.length <= length);
    }

    /// Drops what must go before one of `bytes` is added at `length`.
    pub(super) fn make_room(&mut self, length: usize, bytes: usize) {
        while self.kept.len() >= MOST || self.kept.len() > 1 && self.bytes() + bytes > MOST_BYTES {
            self.thin(length);
        }
    }

    /// Drops the one that a text of `length` misses least, and says whether there was any.
    pub(super) fn thin(&mut self, length: usize) -> bool {
        let lengths: Vec<_> = self.kept.iter().map(|kept| kept.length).collect();
        let least_missed = least_missed(&lengths, self.anchor, length);
        least_missed.map(|index| self.kept.remove(index)).is_some()
    }

    /// `checkpoint` is past all the others.
    pub(super) fn push(&mut self, checkpoint: Checkpoint) {
        self.kept.push(Arc::new(checkpoint));
    }
}

/// The one that leaves the narrowest gap for its distance from the `end`. The last within `anchor` goes last.
fn least_missed(lengths: &[usize], anchor: usize, end: usize) -> Option<usize> {
    let anchored = lengths
        .iter()
        .rposition(|&length| length <= anchor)
        .unwrap_or(0);
    let gap = |index: usize| {
        let (before, after) = (
            index.checked_sub(1).map_or(0, |it| lengths[it]),
            *lengths.get(index + 1).unwrap_or(&end),
        );
        (after - before) as f64 / (end - before) as f64
    };
    let others = (0..lengths.len()).filter(|&index| index != anchored);
    let least = others.min_by(|&a, &b| gap(a).total_cmp(&gap(b)));
    least.or((!lengths.is_empty()).then_some(anchored))
}

/// Where a prompt of `length` gets checkpoints: where its first and its last two messages end, and at
/// doubling distances from its end, from `nearest` on. An edit then costs at most that, or twice the tokens that follow it.
pub(super) fn places(
    length: usize,
    message_ends: &[usize],
    nearest: usize,
) -> impl Iterator<Item = usize> {
    let distances = [4]
        .into_iter()
        .chain(std::iter::successors(Some(nearest), |distance| {
            distance.checked_mul(2)
        }));
    let messages = (message_ends.first().into_iter()).chain(message_ends.iter().rev().take(2));
    (distances.map_while(move |distance| length.checked_sub(distance))).chain(messages.copied())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_costs_at_most_twice_what_follows_it() {
        for length in [100, 1000, 6000] {
            for edit in length / 2..length {
                let within = places(length, &[], 32).filter(|&place| place <= edit);
                let resumed = within.max().unwrap_or(0);
                assert!(length - resumed <= (2 * (length - edit)).max(32), "{edit}");
            }
        }
    }

    #[test]
    fn the_end_of_a_long_system_prompt_outlasts_a_run_of_tool_calls() {
        let mut lengths = Vec::from_iter(places(7340, &[7300], 32).filter(|&place| place <= 7300));
        lengths.sort_unstable();
        for end in (7400..40_000).step_by(60) {
            if lengths.len() == MOST {
                lengths.remove(least_missed(&lengths, 7300, end).unwrap());
            }
            lengths.push(end);
        }
        assert!(lengths.contains(&7300), "{lengths:?}");
    }

    #[test]
    fn a_long_conversation_keeps_its_first_and_ever_denser_late_ones() {
        let mut lengths = Vec::new();
        for end in (100..=100_000).step_by(100) {
            if lengths.len() == MOST {
                lengths.remove(least_missed(&lengths, 100, end).unwrap());
            }
            lengths.push(end);
        }
        assert_eq!(lengths[0], 100);
        for edit in (100..99_900).step_by(50) {
            let resumed = lengths.iter().rfind(|&&length| length <= edit).unwrap();
            assert!(100_000 - resumed <= 3 * (100_000 - edit), "{lengths:?}");
        }
    }
}
