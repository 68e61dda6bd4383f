//! Removes the shapes that have no value, at which a generation would come to a dead end.

use std::collections::HashSet;

use super::shape::{ChoiceId, Plan, Shape};
use crate::document::{Count, Document};
use crate::error::KeywordError;

/// llguidance works out text that has no alternative all at once.
const MAX_FORCED: usize = 256 << 10;

pub(super) fn prune(document: &Document, plan: &mut Plan) -> Result<(), KeywordError> {
    let needs: Vec<_> = plan.shapes.iter().map(needs).collect();
    let mut users = vec![Vec::new(); plan.choices.len()];
    let mut holders = vec![Vec::new(); plan.shapes.len()];
    for (shape, needed) in needs.iter().enumerate() {
        needed
            .iter()
            .flatten()
            .for_each(|&choice| users[choice].push(shape));
    }
    for (id, choice) in plan.choices.iter().enumerate() {
        choice
            .shapes
            .iter()
            .for_each(|&shape| holders[shape].push(id));
    }

    let mut lacking: Vec<_> = needs
        .iter()
        .map(|needed| needed.as_ref().map_or(usize::MAX, Vec::len))
        .collect();
    let mut ready: Vec<_> = (0..lacking.len())
        .filter(|&shape| lacking[shape] == 0)
        .collect();
    // For each choice that has a value, the bytes that it leaves no say in.
    let mut forced = vec![None; plan.choices.len()];
    while let Some(shape) = ready.pop() {
        let bytes = forced_bytes(&plan.shapes[shape], &forced);
        for &choice in &holders[shape] {
            if bytes > MAX_FORCED {
                let problem = format!("it has a fixed value past the limit of {MAX_FORCED} bytes");
                return Err(document.fault(
                    plan.choices[choice].source,
                    problem,
                    "lower its counts",
                ));
            }
            if forced[choice].is_none() {
                forced[choice] = Some(if plan.choices[choice].shapes.len() == 1 {
                    bytes
                } else {
                    0
                });
                for &user in &users[choice] {
                    lacking[user] -= 1;
                    ready.extend((lacking[user] == 0).then_some(user));
                }
            }
        }
    }

    let is_possible = |choice: ChoiceId| forced[choice].is_some();
    if !is_possible(0) {
        let (mut culprit, mut seen) = (0, HashSet::from([0]));
        let causes = |choice: ChoiceId| {
            plan.choices[choice]
                .shapes
                .iter()
                .flat_map(|&shape| needs[shape].iter().flatten().copied())
        };
        while let Some(cause) =
            causes(culprit).find(|&cause| !is_possible(cause) && seen.insert(cause))
        {
            culprit = cause;
        }
        return Err(document.fault(
            plan.choices[culprit].source,
            "no value can meet it",
            "correct it there",
        ));
    }
    for choice in &mut plan.choices {
        choice.shapes.retain(|&shape| lacking[shape] == 0);
    }
    plan.shapes
        .iter_mut()
        .for_each(|shape| trim(shape, is_possible));
    Ok(())
}

/// The choices that must have a value for the shape to have one, or `None` if it never can.
fn needs(shape: &Shape) -> Option<Vec<ChoiceId>> {
    match shape {
        Shape::Any | Shape::Number(_) => Some(Vec::new()),
        Shape::Values(values) => (!values.is_empty()).then(Vec::new),
        Shape::Text(text) => text.length.is_possible().then(Vec::new),
        Shape::Array(array) => {
            let items = array.prefix.iter().copied().chain(array.rest);
            array
                .count
                .is_possible()
                .then(|| items.take(array.count.least).collect())
        }
        Shape::Object(object) => {
            let required = object
                .properties
                .iter()
                .filter(|property| property.is_required);
            let mut needed: Vec<_> = required.map(|property| property.value).collect();
            let is_possible = object.count.allows(object.count.least.max(needed.len()));
            if object.count.least > object.properties.len() {
                needed.push(object.extras.first()?.value);
            }
            is_possible.then_some(needed)
        }
    }
}

/// Zero where the model has a say.
fn forced_bytes(shape: &Shape, forced: &[Option<usize>]) -> usize {
    let of = |choice: ChoiceId| forced[choice].unwrap_or(0);
    let parts: Vec<_> = match shape {
        Shape::Values(values) if values.len() == 1 => return values[0].to_string().len(),
        Shape::Number(number) if number.range.low == number.range.high => return 1,
        Shape::Text(text) if text.length.most == Some(0) => return 2,
        Shape::Array(array) => {
            let more = array.count.least.saturating_sub(array.prefix.len());
            let rest = array
                .rest
                .filter(|_| more > 0)
                .map(|rest| of(rest).saturating_mul(more));
            array
                .prefix
                .iter()
                .take(array.count.least)
                .map(|&item| of(item))
                .chain(rest)
                .collect()
        }
        Shape::Object(object) => {
            let required = object
                .properties
                .iter()
                .filter(|property| property.is_required);
            required.map(|property| of(property.value)).collect()
        }
        _ => return 0,
    };
    if parts.is_empty() || parts.contains(&0) {
        0
    } else {
        parts.into_iter().fold(2, usize::saturating_add)
    }
}

fn trim(shape: &mut Shape, is_possible: impl Fn(ChoiceId) -> bool) {
    match shape {
        Shape::Array(array) => {
            let possible = array
                .prefix
                .iter()
                .take_while(|&&item| is_possible(item))
                .count();
            let kept = possible.min(array.count.most.unwrap_or(usize::MAX));
            let has_room = kept == array.prefix.len() && array.count.most != Some(kept);
            array.prefix.truncate(kept);
            array.rest = array.rest.filter(|&rest| has_room && is_possible(rest));
            if array.rest.is_none() {
                array.count = array.count.and(Count {
                    least: 0,
                    most: Some(kept),
                });
            }
        }
        Shape::Object(object) => {
            object
                .properties
                .retain(|property| is_possible(property.value));
            object.extras.retain(|extra| is_possible(extra.value));
        }
        _ => {}
    }
}
