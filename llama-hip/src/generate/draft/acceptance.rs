//! How often a kind of draft has been accepted of late.

/// What a step with no outcome leaves of the weight of those before it.
const IDLE_FADING: f32 = 0.998;

/// How soon an estimate follows its outcomes.
#[derive(Clone, Copy)]
pub(super) struct Smoothing {
    /// How many outcomes the expectation counts for.
    expected_weight: f32,
    /// What each outcome leaves of the weight of those before it.
    fading: f32,
}

impl Smoothing {
    pub(super) const QUICK: Self = Self {
        expected_weight: 4.0,
        fading: 0.97,
    };
    /// For a source whose batches keep their shape. A run of luck must not change that, as a new graph can cost four passes.
    pub(super) const STEADY: Self = Self {
        expected_weight: 16.0,
        fading: 0.99,
    };
}

#[derive(Clone, Copy)]
pub(super) struct AcceptanceRate {
    smoothing: Smoothing,
    expected: f32,
    hits: f32,
    tries: f32,
}

impl AcceptanceRate {
    pub(super) fn expecting(chance: f32, smoothing: Smoothing) -> Self {
        Self {
            smoothing,
            expected: chance,
            hits: 0.0,
            tries: 0.0,
        }
    }

    pub(super) fn chance(self) -> f32 {
        let weight = self.smoothing.expected_weight;
        (self.hits + self.expected * weight) / (self.tries + weight)
    }

    pub(super) fn record(&mut self, is_hit: bool) {
        self.hits = self.hits * self.smoothing.fading + f32::from(is_hit);
        self.tries = self.tries * self.smoothing.fading + 1.0;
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
