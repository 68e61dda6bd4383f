//! Finding the most that fits with few measurements, since each reads the vocabulary again.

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
        let span = (length - floor) as u128;
        let reach = |((&aim, &low), &high): ((&u64, &u64), &u64)| {
            // A shorter context is no help to a device that holds none of it.
            let rise = u128::from(high.saturating_sub(low));
            (u128::from(aim.saturating_sub(low)) * span).checked_div(rise)
        };
        let reaches = aims.iter().zip(&low).zip(&high).filter_map(reach);
        let Some(reach) = reaches.min().filter(|&reach| reach < span) else {
            return Ok(length);
        };
        length = floor + reach as usize / STEP * STEP;
        high = needs(length)?;
        if length == floor || within(&high, most) {
            return Ok(length);
        }
    }
}

/// The largest count from 1 to `most` that `fits`, or else 1.
pub(super) fn largest<E>(
    most: usize,
    mut fits: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let (mut low, mut high) = (1, most);
    while low < high {
        let middle = (low + high).div_ceil(2);
        if fits(middle)? {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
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
    fn the_most_layers_that_fit_are_found_and_never_none() {
        for room in 0..40 {
            let layers = largest(37, |layers| Ok::<_, ()>(layers <= room));
            assert_eq!(layers, Ok(room.clamp(1, 37)));
        }
    }
}
