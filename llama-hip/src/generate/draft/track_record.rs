//! Whether a source of drafts is ever right. A reply's own acceptances come too late to show that it is not.

/// A source that is right half of the time does this once in a thousand.
const MISSES_OF_A_FAILURE: usize = 10;
/// Before its first hit, fewer will do: it can be so unlucky only once.
const FIRST_MISSES_OF_A_FAILURE: usize = 5;
/// The steps between two tries of one that fails.
const PROBE_INTERVAL: usize = 128;

/// Over all requests.
#[derive(Clone, Copy, Default)]
pub(super) struct TrackRecord {
    has_hit: bool,
    misses_in_a_row: usize,
    idle_steps: usize,
}

impl TrackRecord {
    /// A step counts once, since requests that are alike miss together.
    pub(super) fn record(&mut self, hits: impl IntoIterator<Item = bool>) {
        match hits.into_iter().max() {
            Some(true) => (self.has_hit, self.misses_in_a_row) = (true, 0),
            Some(false) => self.misses_in_a_row += 1,
            None => {}
        }
    }

    pub(super) fn is_failing(self) -> bool {
        match self.has_hit {
            true => self.misses_in_a_row >= MISSES_OF_A_FAILURE,
            false => self.misses_in_a_row >= FIRST_MISSES_OF_A_FAILURE,
        }
    }

    /// Counts a step without its drafts, and says whether to ask it for a token that is only compared with the model's.
    pub(super) fn is_due_for_a_probe(&mut self) -> bool {
        self.idle_steps += 1;
        // One that has only begun to miss is soon known for what it is.
        let interval = if self.is_failing() { PROBE_INTERVAL } else { 1 };
        self.misses_in_a_row > 0 && self.idle_steps.is_multiple_of(interval)
    }
}

#[test]
fn a_source_that_only_misses_is_probed_now_and_then_until_it_hits() {
    let mut record = TrackRecord::default();
    assert!(!record.is_due_for_a_probe());
    record.record([false; 16]);
    assert!(!record.is_failing());
    let mut probes = 0;
    for _ in 0..10 * PROBE_INTERVAL {
        if record.is_due_for_a_probe() {
            record.record([false]);
            probes += 1;
        }
    }
    assert!(record.is_failing());
    assert_eq!(probes, FIRST_MISSES_OF_A_FAILURE - 1 + 10);
    record.record([false, true]);
    assert!(!record.is_failing() && !record.is_due_for_a_probe());
    for misses in 1..=MISSES_OF_A_FAILURE {
        record.record([false]);
        assert_eq!(record.is_failing(), misses == MISSES_OF_A_FAILURE);
    }
}
