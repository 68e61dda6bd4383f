//! The median and the spread of some samples.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    /// Half the range, as a fraction of the median.
    pub spread: f64,
}

impl Summary {
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut samples = samples.to_vec();
        samples.sort_by(f64::total_cmp);
        let range = samples.last()? - samples[0];
        let median = samples[samples.len() / 2].midpoint(samples[(samples.len() - 1) / 2]);
        Some(Self {
            median,
            spread: range / 2.0 / median,
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{:.1} ± {:.1}%",
            self.median,
            self.spread * 100.0
        )
    }
}

/// The tokens a second of each repetition, from one test in a benchmark's JSON.
pub fn rates(test: &Value) -> impl Iterator<Item = f64> {
    test["samples_ts"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_f64)
}
