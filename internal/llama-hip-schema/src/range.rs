//! The bounds of a number.

use serde_json::Number;

/// Inclusive bounds, kept twice because a double cannot hold every 64-bit integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Range {
    pub(super) low: f64,
    pub(super) high: f64,
    /// The least integer within.
    pub(super) first: i128,
    /// The greatest integer within.
    pub(super) last: i128,
}

impl Default for Range {
    fn default() -> Self {
        Self::integers(-i128::MAX, i128::MAX).with_doubles(f64::MIN, f64::MAX)
    }
}

impl Range {
    pub(super) fn integers(first: i128, last: i128) -> Self {
        let (low, high) = (first as f64, last as f64);
        Self {
            low,
            high,
            first,
            last,
        }
    }

    fn with_doubles(self, low: f64, high: f64) -> Self {
        Self { low, high, ..self }
    }

    pub(super) fn from(bound: &Number, is_exclusive: bool) -> Self {
        let double = bound.as_f64().unwrap_or_default();
        let (low, first) = if is_exclusive {
            let floor = bound.as_i128().unwrap_or(double.floor() as i128);
            (double.next_up(), floor.saturating_add(1))
        } else {
            (double, bound.as_i128().unwrap_or(double.ceil() as i128))
        };
        Self::default().and(Self::integers(first, i128::MAX).with_doubles(low, f64::MAX))
    }

    pub(super) fn up_to(bound: &Number, is_exclusive: bool) -> Self {
        let double = bound.as_f64().unwrap_or_default();
        let (high, last) = if is_exclusive {
            let ceiling = bound.as_i128().unwrap_or(double.ceil() as i128);
            (double.next_down(), ceiling.saturating_sub(1))
        } else {
            (double, bound.as_i128().unwrap_or(double.floor() as i128))
        };
        Self::default().and(Self::integers(-i128::MAX, last).with_doubles(f64::MIN, high))
    }

    /// schemars and OpenAPI give the range of a machine type only as a format.
    pub(super) fn of_format(format: &str) -> Option<Self> {
        if format == "float" {
            return Some(Self::default().with_doubles(f32::MIN.into(), f32::MAX.into()));
        }
        let bits = match format.trim_start_matches('u').strip_prefix("int")? {
            "" => 64,
            bits @ ("8" | "16" | "32" | "64" | "128") => bits.parse().ok()?,
            _ => return None,
        };
        let half = i128::MAX >> (128u32 - bits);
        Some(if format.starts_with('u') {
            Self::integers(0, half.saturating_mul(2).saturating_add(1))
        } else {
            Self::integers(-half - 1, half)
        })
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            low: self.low.max(other.low),
            high: self.high.min(other.high),
            first: self.first.max(other.first),
            last: self.last.min(other.last),
        }
    }

    /// The keyword that `number` breaks.
    pub(super) fn broken_by(&self, number: &Number) -> Option<&'static str> {
        let (is_low, is_high) = match (number.as_i128(), number.as_f64()?) {
            (Some(whole), _) => (whole < self.first, whole > self.last),
            (None, double) => (double < self.low, double > self.high),
        };
        is_low.then_some("minimum").or(is_high.then_some("maximum"))
    }
}
