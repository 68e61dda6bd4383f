//! Finding the most that fits with few measurements, since each reads the file's header again.

use super::limits::within;

/// llama.cpp rounds each context up to a multiple of this.
const STEP: usize = 256;

/// The longest context from `floor` to `wanted` whose `needs` are within `aims`, or else `floor`.
///
/// Memory is close to linear in the length, so this interpolates. It accepts a result that is past
/// its aim if that is within `most`.
pub(super) fn longest<E>(
    (floor, wanted): (usize, usize),
    (aims, most): (&[u64], &[u64]),
    needs: impl Fn(usize) -> Result<Vec<u64>, E>,
) -> Result<usize, E> {
    let (mut length, mut high) = (wanted, needs(wanted)?);
    if wanted <= floor || within(&high, aims) {
        return Ok(wanted);
    }
    let low = needs(floor)?;
    loop {
        let span = length - floor;
        let Some(reach) = reach(span, aims, &low, &high).filter(|&reach| reach < span) else {
            return Ok(length);
        };
        length = floor + reach / STEP * STEP;
        high = needs(length)?;
        if length == floor || within(&high, most) {
            return Ok(length);
        }
    }
}

/// The largest count up to `most` whose `needs` are within `aims`, or else 0. More never needs less.
pub(super) fn largest<E>(
    most: usize,
    aims: &[u64],
    needs: impl Fn(usize) -> Result<Vec<u64>, E>,
) -> Result<usize, E> {
    let mut high = (most, needs(most)?);
    if within(&high.1, aims) {
        return Ok(most);
    }
    let mut low = (0, vec![0; aims.len()]);
    while low.0 + 1 < high.0 {
        let span = high.0 - low.0;
        let step = reach(span, aims, &low.1, &high.1)
            .unwrap_or(0)
            .clamp(1, span - 1);
        let probe = (low.0 + step, needs(low.0 + step)?);
        match within(&probe.1, aims) {
            true => low = probe,
            false => high = probe,
        }
    }
    Ok(low.0)
}

/// How many of the `span` steps from `low` to `high` stay within `aims`, on a straight line.
fn reach(span: usize, aims: &[u64], low: &[u64], high: &[u64]) -> Option<usize> {
    let on_device = |((&aim, &low), &high): ((&u64, &u64), &u64)| {
        // Fewer steps are no help to a device whose need does not rise.
        let rise = u128::from(high.saturating_sub(low));
        (u128::from(aim.saturating_sub(low)) * span as u128).checked_div(rise)
    };
    let least = aims.iter().zip(low).zip(high).filter_map(on_device).min()?;
    Some(least.min(span as u128) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(aims: &[u64], needs: impl Fn(u64) -> Vec<u64>) -> usize {
        let needs = |length: usize| Ok::<_, ()>(needs(length as u64));
        longest((4096, 32_768), (aims, aims), needs).unwrap()
    }

    #[test]
    fn the_tightest_device_sets_the_length() {
        let needs = |length| vec![1000 + 2 * length, 500 + length];
        assert_eq!(fitted(&[99_000, 99_000], needs), 32_768);
        assert_eq!(fitted(&[21_500, 99_000], needs), 10_240);
        assert_eq!(fitted(&[21_500, 8700], needs), 8192);
        assert_eq!(fitted(&[1, 99_000], needs), 4096);
    }

    #[test]
    fn a_device_that_holds_only_weights_does_not_shorten_it() {
        assert_eq!(fitted(&[99_000, 1], |length| vec![length, 500]), 32_768);
    }

    #[test]
    fn a_sliding_window_that_bends_the_line_still_fits() {
        let needs = |length: u64| vec![length + 5 * length.min(8192)];
        let length = fitted(&[51_000], needs);
        assert!(length >= 8192 && needs(length as u64)[0] <= 51_000);
    }

    #[test]
    fn the_most_layers_that_fit_are_found_in_a_few_measurements() {
        let need = |layers: usize| 500 + 100 * layers as u64 + 60 * u64::from(layers > 20);
        for aim in (0..5000).step_by(70) {
            let count = std::cell::Cell::new(0);
            let found = largest(37, &[aim], |layers| {
                count.set(count.get() + 1);
                Ok::<_, ()>(vec![need(layers)])
            });
            let right = (1..=37).rfind(|&layers| need(layers) <= aim);
            assert_eq!(found, Ok(right.unwrap_or(0)));
            assert!(count.get() <= 6, "{count:?} for {aim}");
        }
    }
}
