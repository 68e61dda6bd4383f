//! Finds the unions that would swamp llama.cpp's matcher.
//!
//! It keeps a stack for each way to read the text so far. Where the variants of a union begin alike
//! and hold further such unions, the stacks multiply with each level.

use std::collections::HashMap;

use serde_json::Value;

use super::plan::{ChoiceId, Object, Plan, Property, Shape};

const MAX_READINGS: usize = 32;
const MAX_ROUNDS: usize = 128;

/// The property with which a variant is made to begin, so that the other variants end there.
pub(super) fn tag<'a>(plan: &Plan, object: &'a Object) -> Option<&'a Property> {
    object
        .properties
        .iter()
        .find(|property| property.is_required && plan.constant(property.value).is_some())
}

/// For each choice, whether its arrays and objects must be left to the check.
pub(super) fn swamping(plan: &Plan) -> Vec<bool> {
    let rivals: Vec<_> = (0..plan.choices.len())
        .map(|choice| rivals(plan, choice))
        .collect();
    let mut readings = vec![1; rivals.len()];
    let mut is_swamping = vec![false; rivals.len()];
    for _ in 0..MAX_ROUNDS {
        let mut is_settled = true;
        for (choice, groups) in rivals.iter().enumerate().rev() {
            let sum =
                |group: &Vec<ChoiceId>| group.iter().map(|&child| readings[child]).sum::<usize>();
            is_swamping[choice] |= groups
                .iter()
                .any(|group| group.len() > 1 && sum(group) > MAX_READINGS);
            let most = groups
                .iter()
                .map(sum)
                .max()
                .filter(|_| !is_swamping[choice])
                .unwrap_or(1);
            is_settled &= std::mem::replace(&mut readings[choice], most) == most;
        }
        if is_settled {
            return is_swamping;
        }
    }
    rivals
        .iter()
        .map(|groups| groups.iter().any(|group| group.len() > 1))
        .collect()
}

/// Groups of nested values that the matcher can be within at once.
fn rivals(plan: &Plan, choice: ChoiceId) -> Vec<Vec<ChoiceId>> {
    let nests = |&child: &ChoiceId| {
        plan.shapes_of(child)
            .any(|shape| matches!(shape, Shape::Array(_) | Shape::Object(_)))
    };
    if let [shape] = plan.choices[choice].shapes[..] {
        return plan.shapes[shape]
            .children()
            .into_iter()
            .filter(nests)
            .map(|child| vec![child])
            .collect();
    }
    let mut by_position = HashMap::<usize, Vec<_>>::new();
    let mut by_key = HashMap::<(Option<(&str, &Value)>, &str), Vec<_>>::new();
    let (mut any_position, mut any_key) = (Vec::new(), Vec::new());
    for shape in plan.shapes_of(choice) {
        match shape {
            Shape::Array(array) => {
                for (index, item) in array
                    .prefix
                    .iter()
                    .enumerate()
                    .filter(|(_, item)| nests(item))
                {
                    by_position.entry(index).or_default().push(*item);
                }
                any_position.extend(array.rest.filter(nests));
            }
            Shape::Object(object) => {
                let tag = tag(plan, object)
                    .and_then(|tag| Some((tag.name.as_str(), plan.constant(tag.value)?)));
                for property in object
                    .properties
                    .iter()
                    .filter(|property| nests(&property.value))
                {
                    by_key
                        .entry((tag, &property.name))
                        .or_default()
                        .push(property.value);
                }
                any_key.extend(object.extras.iter().map(|extra| extra.value).filter(nests));
            }
            _ => {}
        }
    }
    let joined = |group: &[ChoiceId], others: &[ChoiceId]| {
        group
            .iter()
            .chain(others)
            .copied()
            .take(MAX_READINGS + 1)
            .collect::<Vec<_>>()
    };
    let mut groups: Vec<_> = by_position
        .values()
        .map(|group| joined(group, &any_position))
        .collect();
    for (&(tag, key), group) in &by_key {
        let untagged = tag
            .and_then(|_| by_key.get(&(None, key)))
            .map_or(&[][..], Vec::as_slice);
        groups.push(joined(&joined(group, untagged), &any_key));
    }
    groups.extend(
        [any_position, any_key]
            .into_iter()
            .filter(|group| !group.is_empty()),
    );
    groups
}
