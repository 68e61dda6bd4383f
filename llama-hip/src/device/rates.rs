//! How fast a GPU and its host are. `native/self-test/rates.h` in ggml-hip-sys says what is measured.

/// The seconds that 10⁹ weights take, by the tokens in a batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Curve(Vec<(f64, f64)>);

impl Curve {
    /// `None` unless it has a figure for one token.
    pub(crate) fn new(mut points: Vec<(f64, f64)>) -> Option<Self> {
        points.retain(|&(tokens, seconds)| {
            tokens >= 1.0 && tokens.is_finite() && is_plausible(seconds)
        });
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by_key(|point| point.0);
        (points.first()?.0 == 1.0).then_some(Self(points))
    }

    pub(super) fn parse(found: &[String]) -> Option<Self> {
        let point = |(name, value): (&str, f64)| Some((name.parse().ok()?, value));
        Self::new(figures(found).filter_map(point).collect())
    }

    /// On a line between the two nearest figures, and in proportion beyond the first and the last.
    pub(crate) fn at(&self, tokens: f64) -> f64 {
        let above = self.0.partition_point(|point| point.0 < tokens);
        let low = above
            .checked_sub(1)
            .map_or((0.0, 0.0), |below| self.0[below]);
        match self.0.get(above) {
            Some(high) => low.1 + (high.1 - low.1) * (tokens - low.0) / (high.0 - low.0),
            None => low.1 * tokens / low.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rates {
    /// Otherwise they are the defaults.
    pub(crate) are_measured: bool,
    pub(crate) dense: Curve,
    /// Where a token uses one expert in [`EXPERTS_FOR_EACH_USED`](Self::EXPERTS_FOR_EACH_USED).
    pub(crate) experts: Curve,
    pub(crate) cpu: Curve,
    /// In bytes a second.
    pub(crate) pinned_upload: f64,
    pub(crate) mapped_upload: f64,
    /// The seconds for a result to go to the GPU and back.
    pub(crate) trip: f64,
    /// The seconds for one operation, however small.
    pub(crate) node: f64,
}

/// A modest card on PCIe 3, whose speed gains nothing from a batch past 512.
impl Default for Rates {
    fn default() -> Self {
        Self {
            are_measured: false,
            dense: Curve(vec![(1.0, 2.8e-3), (8.0, 5.5e-3), (512.0, 0.07)]),
            experts: Curve(vec![(1.0, 3.5e-3), (8.0, 0.02), (512.0, 0.14)]),
            cpu: Curve(vec![(1.0, 0.02), (8.0, 0.13)]),
            pinned_upload: 12e9,
            mapped_upload: 5e9,
            trip: 50e-6,
            node: 4e-6,
        }
    }
}

impl Rates {
    pub(crate) const EXPERTS_FOR_EACH_USED: f64 = 16.0;

    pub(super) fn read_link(&mut self, found: &[String]) {
        for (name, value) in figures(found).filter(|&(_, value)| is_plausible(value)) {
            match name {
                // A back end that cannot pin reports nothing after this.
                "mapped" => (self.mapped_upload, self.pinned_upload) = (value, value),
                "pinned" => self.pinned_upload = value,
                "trip" => self.trip = value,
                "node" => self.node = value,
                _ => {}
            }
        }
    }
}

fn figures(found: &[String]) -> impl Iterator<Item = (&str, f64)> {
    found.iter().filter_map(|line| {
        let (name, value) = line.split_once(' ')?;
        Some((name, value.parse().ok()?))
    })
}

fn is_plausible(value: f64) -> bool {
    (1e-12..1e15).contains(&value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_curve_joins_its_figures_and_goes_on_in_proportion() {
        let curve = Curve::parse(&["512 64", "9 8", "1 2", "8 2"].map(String::from)).unwrap();
        assert_eq!(
            [0.5, 4.0, 8.5, 1024.0].map(|tokens| curve.at(tokens)),
            [1.0, 2.0, 5.0, 128.0]
        );
        assert_eq!(Curve::parse(&["512 64".into()]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_kept_text_gives_a_time_that_is_not_positive(
            lines in prop::collection::vec("(1|8|0|-1|inf|nan|1e300|trip|mapped) (0|-2|1e-3|nan|inf|7|x)", 0..8),
            tokens in 1..5000u16,
        ) {
            let mut rates = Rates::default();
            rates.read_link(&lines);
            let time = Curve::parse(&lines).unwrap_or(rates.dense).at(tokens.into());
            prop_assert!([time, rates.trip, rates.mapped_upload].iter().all(|it| it.is_finite() && *it > 0.0));
        }
    }
}
