//! The passes over a whole vocabulary, written so that the compiler vectorises them.
//!
//! Each gives the same bits on every processor, so a seed means the same everywhere. NaN counts as
//! minus infinity.

use std::cmp::Ordering;
use std::ops::Add;

use multiversion::multiversion;

use crate::Token;

const LANES: usize = 32;
/// The most by which two results of [`rough_exp`] are wrong against each other, with room for rounding.
pub(super) const ROUGHNESS: f32 = 1.07;

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) logit: f32,
    pub(super) token: Token,
}

fn best_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.logit.total_cmp(&a.logit).then(a.token.cmp(&b.token))
}

/// Calls `visit` with each full group of logits and its offset; the last is padded.
#[inline(always)]
fn for_each_group(logits: &[f32], mut visit: impl FnMut(usize, &[f32; LANES])) {
    let (groups, rest) = logits.as_chunks::<LANES>();
    let mut padded = [f32::NEG_INFINITY; LANES];
    padded[..rest.len()].copy_from_slice(rest);
    // One loop, so that `visit` is inlined once and takes on the caller's instruction set.
    for index in 0..logits.len().div_ceil(LANES) {
        visit(index * LANES, groups.get(index).unwrap_or(&padded));
    }
}

/// Fills `best` with the `k` highest logits above minus infinity, best first.
#[multiversion(targets("x86_64+avx+avx2"))]
pub(super) fn top_k(logits: &[f32], k: usize, best: &mut Vec<Candidate>) {
    best.clear();
    if k == 0 {
        return;
    }
    best.reserve(2 * k + LANES);
    let mut floor = f32::NEG_INFINITY;
    for_each_group(logits, |offset, group| {
        // Soon after the start, nearly every group ends at this one comparison.
        if !exceeds(group, floor) {
            return;
        }
        let candidates = (offset as Token..)
            .zip(group)
            .map(|(token, &logit)| Candidate { logit, token });
        best.extend(candidates.filter(|candidate| candidate.logit > floor));
        if best.len() >= 2 * k {
            floor = best.select_nth_unstable_by(k - 1, best_first).1.logit;
            best.truncate(k);
        }
    });
    best.sort_unstable_by(best_first);
    best.truncate(k);
}

#[multiversion(targets("x86_64+avx+avx2"))]
pub(super) fn maximum(logits: &[f32]) -> f32 {
    let mut best = f32::NEG_INFINITY;
    // A search for a better logit vectorises where a running maximum, which must order NaN, does not.
    for_each_group(logits, |_, group| {
        if exceeds(group, best) {
            best = group.iter().copied().fold(best, f32::max);
        }
    });
    best
}

#[inline(always)]
fn exceeds(group: &[f32; LANES], floor: f32) -> bool {
    group
        .iter()
        .fold(false, |any, &logit| any | (logit > floor))
}

pub(super) struct Mass {
    pub(super) all: f32,
    pub(super) from_floor: f32,
}

/// Sums `exp((logit - best) * scale)` over all logits, and over those of at least `floor`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx+avx2"))]
pub(super) fn weigh(logits: &[f32], best: f32, scale: f32, floor: f32) -> Mass {
    sum_weights(logits, floor, |logit| exp((logit - best) * scale))
}

/// The same at a scale of 1 for those below `floor`, in less than half the work, and up to
/// [`ROUGHNESS`] times too much.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx+avx2"))]
pub(super) fn weigh_roughly_below(logits: &[f32], best: f32, floor: f32) -> f32 {
    let mass = sum_weights(logits, floor, |logit| rough_exp(logit - best));
    mass.all - mass.from_floor
}

pub(super) struct Survey {
    pub(super) best: f32,
    pub(super) probability: f32,
    pub(super) weight: f32,
}

/// Finds the best logit and, if that is no more than `anchor`, rough sums at scales of 1 and `scale`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx+avx2"))]
pub(super) fn survey(logits: &[f32], anchor: f32, scale: f32) -> Survey {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let mut best = [f32::NEG_INFINITY; LANES];
    let (mut probability, mut weight) = ([0.0; LANES], [0.0; LANES]);
    for_each_group(logits, |_, group| {
        for lane in 0..LANES {
            best[lane] = larger(best[lane], group[lane]);
            probability[lane] += rough_exp(group[lane] - anchor);
            weight[lane] += rough_exp((group[lane] - anchor) * scale);
        }
    });
    Survey {
        best: fold_lanes(best, larger),
        probability: fold_lanes(probability, f32::add),
        weight: fold_lanes(weight, f32::add),
    }
}

#[inline(always)]
fn sum_weights(logits: &[f32], floor: f32, weight: impl Fn(f32) -> f32) -> Mass {
    let (mut all, mut from_floor) = ([0.0; LANES], [0.0; LANES]);
    for_each_group(logits, |_, group| {
        for lane in 0..LANES {
            let weight = weight(group[lane]);
            all[lane] += weight;
            from_floor[lane] += if group[lane] >= floor { weight } else { 0.0 };
        }
    });
    Mass {
        all: fold_lanes(all, f32::add),
        from_floor: fold_lanes(from_floor, f32::add),
    }
}

/// By halves, since each step of a running sum waits for the last.
#[inline(always)]
fn fold_lanes(mut lanes: [f32; LANES], join: impl Fn(f32, f32) -> f32) -> f32 {
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

/// `e^x` for `x <= 0`, by straight lines between the powers of two.
#[inline(always)]
pub(super) fn rough_exp(x: f32) -> f32 {
    /// Adding this leaves the biased exponent and its fraction in the low 22 bits.
    const SHIFTER: f32 = 512.0 + 127.0;

    let x = if x > -80.0 { x } else { -80.0 };
    f32::from_bits((x * std::f32::consts::LOG2_E + SHIFTER).to_bits() << 9)
}

/// `e^x` for `x <= 0`, to five digits and with no branch. It stops falling at `e^-80`, clear of
/// the subnormal numbers, which are slow.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    use std::f32::consts::{LN_2, LOG2_E};
    /// Adding this rounds to an integer, which is left in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;

    let x = if x > -80.0 { x } else { -80.0 };
    let rounded = x * LOG2_E + ROUNDER;
    let r = x - (rounded - ROUNDER) * LN_2;
    let series =
        1.0 + r * (1.0 + r * (1.0 / 2.0 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}
