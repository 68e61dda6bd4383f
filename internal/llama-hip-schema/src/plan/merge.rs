//! Merges what several subschemas say of one number or string.

use super::shape::{Number, Shape, Text};
use crate::document::{Document, Node, types};
use crate::range::Range;

/// The types to generate. Where none is named, the keywords show which was meant.
pub(super) fn types(nodes: &[&Node]) -> u8 {
    let named = nodes
        .iter()
        .filter_map(|node| node.types)
        .reduce(|set, more| set & more);
    let implied = nodes.iter().fold(0, |set, node| set | node.implied_types);
    named.unwrap_or(if implied == 0 { types::ALL } else { implied })
}

/// Integers leave out what `not` lists, as for Rust's `NonZero`.
pub(super) fn numbers(document: &Document, nodes: &[&Node], is_integer: bool) -> Vec<Number> {
    let mut range = nodes
        .iter()
        .fold(Range::default(), |range, node| range.and(node.range));
    let step = nodes.iter().find_map(|node| node.step);
    let number = |range| Number {
        range,
        is_integer,
        step,
    };
    if !is_integer {
        return Vec::from_iter((range.low <= range.high).then(|| number(range)));
    }
    // An open end stops at 64 bits. The formats of 128 bits set both ends.
    if range.high == f64::MAX && range.first < i64::MAX.into() {
        range.last = i64::MAX.into();
    }
    if range.low == f64::MIN && range.last > i64::MIN.into() {
        range.first = i64::MIN.into();
    }
    let negated = nodes
        .iter()
        .filter_map(|node| document[node.not?].values.as_ref());
    let mut gaps: Vec<_> = negated
        .flat_map(|(values, _)| values)
        .filter_map(|value| value.as_number()?.as_i128())
        .collect();
    gaps.sort_unstable();
    let mut spans = Vec::new();
    for gap in gaps {
        spans.push((range.first, range.last.min(gap - 1)));
        range.first = range.first.max(gap + 1);
    }
    spans.push((range.first, range.last));
    let spans = spans.into_iter().filter(|(first, last)| first <= last);
    spans
        .map(|(first, last)| number(Range::integers(first, last)))
        .collect()
}

pub(super) fn text(nodes: &[&Node]) -> Text {
    let mut text = Text::default();
    for node in nodes {
        text.length = text.length.and(node.length);
        if let Some(decimal) = node.decimal {
            (text.decimal, text.format) = (Some(decimal), Some(decimal.generated()));
        } else {
            text.patterns.extend(node.pattern.clone());
            text.format = text
                .format
                .or_else(|| Some(node.format.as_ref()?.generated.clone()));
        }
    }
    text
}

/// pydantic's `Decimal` is a number or a string. It puts bounds only on the one and digits only on
/// the other, but holds both to both. Returns the one shape to generate for such a pair.
pub(super) fn decimal(number: &Shape, text: &Shape) -> Option<Shape> {
    let (Shape::Number(number), Shape::Text(text)) = (number, text) else {
        return None;
    };
    let digits = text.decimal.filter(|_| !number.is_integer)?;
    if number.range == Range::default() && number.step.is_none() {
        return Some(Shape::Text(text.clone()));
    }
    let mut number = *number;
    if digits.is_limited() {
        let largest = number.range.high.abs().max(number.range.low.abs());
        let whole = digits.whole.min(largest.log10() as usize + 1).min(15);
        let places = digits
            .places
            .min(digits.total.saturating_sub(whole))
            .min(15);
        let limit = 10f64.powi(whole as i32).next_down();
        number.range = number.range.and(Range {
            low: -limit,
            high: limit,
            ..Range::default()
        });
        number.step = number.step.or(Some(1.0 / 10f64.powi(places as i32)));
    }
    Some(Shape::Number(number))
}
