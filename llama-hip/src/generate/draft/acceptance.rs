//! How often a kind of draft has been accepted of late.

/// How many outcomes the expectation counts for.
const EXPECTED_WEIGHT: f32 = 4.0;
/// What each outcome leaves of the weight of those before it.
const FADING: f32 = 0.97;
/// The same for a step with no outcome.
const IDLE_FADING: f32 = 0.998;

#[derive(Clone, Copy)]
pub(super) struct AcceptanceRate {
    expected: f32,
    hits: f32,
    tries: f32,
}

impl AcceptanceRate {
    pub(super) fn expecting(chance: f32) -> Self {
        Self {
            expected: chance,
            hits: 0.0,
            tries: 0.0,
        }
    }

    pub(super) fn chance(self) -> f32 {
        (self.hits + self.expected * EXPECTED_WEIGHT) / (self.tries + EXPECTED_WEIGHT)
    }

    pub(super) fn record(&mut self, is_hit: bool) {
        self.hits = self.hits * FADING + f32::from(is_hit);
        self.tries = self.tries * FADING + 1.0;
    }

    /// Moves back towards the expectation, so that what has failed is tried again in time.
    pub(super) fn fade(&mut self) {
        self.hits *= IDLE_FADING;
        self.tries *= IDLE_FADING;
    }
}

/// How many of the first `length` tokens are expected to be accepted, given each one's chance if it is reached.
pub(super) fn accepted(chances: impl Iterator<Item = f32>, length: usize) -> f32 {
    let reached = chances.take(length).scan(1.0, |reached, chance| {
        *reached *= chance;
        Some(*reached)
    });
    reached.sum()
}
