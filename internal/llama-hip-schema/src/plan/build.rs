//! Plans each combination of subschemas once, so that recursion ends and sharing stays.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::shape::{Array, Choice, ChoiceId, Extra, Object, Plan, Property, Shape, ShapeId, Text};
use super::unions::{Parts, Unions};
use super::{merge, prune};
use crate::document::{Count, Document, Node, NodeId, ROOT, types};
use crate::error::KeywordError;
use crate::validate::Validator;

pub(crate) fn build(document: &Document) -> Result<Plan, KeywordError> {
    let mut builder = Builder {
        document,
        unions: Unions::new(document),
        validator: Validator::new(document),
        plan: Plan::default(),
        wanted: Vec::new(),
        choices: HashMap::new(),
        shapes: HashMap::new(),
    };
    builder.choice(vec![ROOT], ROOT);
    let mut next = 0;
    while let Some(ids) = builder.wanted.get(next).cloned() {
        builder.plan.choices[next].shapes =
            builder.alternatives(&ids, builder.plan.choices[next].source)?;
        next += 1;
    }
    prune::prune(document, &mut builder.plan)?;
    Ok(builder.plan)
}

struct Builder<'a> {
    document: &'a Document,
    unions: Unions<'a>,
    validator: Validator<'a>,
    plan: Plan,
    /// The subschemas that each choice must meet.
    wanted: Vec<Vec<NodeId>>,
    choices: HashMap<Vec<NodeId>, ChoiceId>,
    shapes: HashMap<Parts, Vec<ShapeId>>,
}

impl<'a> Builder<'a> {
    fn choice(&mut self, ids: Vec<NodeId>, parent: NodeId) -> ChoiceId {
        let source = ids.first().copied().unwrap_or(parent);
        let mut seen = HashSet::new();
        let ids: Vec<_> = ids
            .into_iter()
            .map(|id| self.unions.target(id))
            .filter(|&id| seen.insert(id))
            .collect();
        *self.choices.entry(ids).or_insert_with_key(|ids| {
            self.wanted.push(ids.clone());
            self.plan.choices.push(Choice {
                source,
                shapes: Vec::new(),
            });
            self.wanted.len() - 1
        })
    }

    fn add(&mut self, shape: Shape) -> ShapeId {
        self.plan.shapes.push(shape);
        self.plan.shapes.len() - 1
    }

    fn nodes(&self, parts: &[NodeId]) -> Vec<&'a Node> {
        parts.iter().map(|&id| &self.document[id]).collect()
    }

    fn alternatives(
        &mut self,
        ids: &[NodeId],
        source: NodeId,
    ) -> Result<Vec<ShapeId>, KeywordError> {
        let mut shapes = Vec::new();
        for parts in self.unions.of_all(ids)? {
            if !self.shapes.contains_key(&parts) {
                let made = self.shapes_for(&parts, source)?;
                let made = made.into_iter().map(|shape| self.add(shape)).collect();
                self.shapes.insert(parts.clone(), made);
            }
            shapes.extend(&self.shapes[&parts]);
        }
        self.unions.spend(
            if self.validator.gave_up() {
                usize::MAX
            } else {
                shapes.len()
            },
            source,
        )?;
        if let [number, text, ..] = shapes[..]
            && let Some(decimal) =
                merge::decimal(&self.plan.shapes[number], &self.plan.shapes[text])
        {
            shapes.splice(..2, [self.add(decimal)]);
        }
        let any = shapes
            .iter()
            .copied()
            .find(|&shape| matches!(self.plan.shapes[shape], Shape::Any));
        Ok(any.map_or(shapes, |any| vec![any]))
    }

    fn shapes_for(&mut self, parts: &[NodeId], source: NodeId) -> Result<Vec<Shape>, KeywordError> {
        let nodes = self.nodes(parts);
        self.plan.needs_check |= is_beyond_shapes(self.document, &nodes);
        if let Some((values, _)) = nodes.iter().find_map(|node| node.values.as_ref()) {
            self.unions.spend(values.len() * parts.len(), source)?;
            return Ok(vec![Shape::Values(self.allowed(values, parts))]);
        }
        let types = merge::types(&nodes);
        let forbids_all =
            |node: &&Node| node.not.is_some_and(|not| self.document[not].allows_all());
        if nodes.iter().any(forbids_all) {
            return Ok(Vec::new());
        } else if types == types::ALL {
            self.plan.needs_check |= !nodes.is_empty();
            return Ok(vec![Shape::Any]);
        }
        let mut shapes = Vec::new();
        if types & types::NUMBER != 0 {
            let numbers = merge::numbers(self.document, &nodes, types & types::FRACTION == 0);
            self.unions.spend(numbers.len(), source)?;
            shapes.extend(numbers.into_iter().map(Shape::Number));
        }
        if types & types::STRING != 0 {
            shapes.push(Shape::Text(merge::text(&nodes)));
        }
        if types & types::ARRAY != 0 {
            shapes.push(Shape::Array(self.array(&nodes, source)?));
        }
        if types & types::OBJECT != 0 {
            let object = self.object(&nodes, source)?;
            self.note_patterned_keys(parts, &object);
            shapes.push(Shape::Object(object));
        }
        if types & types::BOOLEAN != 0 {
            shapes.push(Shape::Values(
                self.allowed(&[true.into(), false.into()], parts),
            ));
        }
        if types & types::NULL != 0 {
            shapes.push(Shape::Values(self.allowed(&[Value::Null], parts)));
        }
        Ok(shapes)
    }

    fn note_patterned_keys(&mut self, parts: &[NodeId], object: &Object) {
        for &part in parts {
            let node = &self.document[part];
            if !node.patterned.is_empty() {
                *self
                    .plan
                    .has_only_patterned_keys
                    .entry(part)
                    .or_insert(true) &= parts.len() == 1
                    && object.properties.is_empty()
                    && node.additional.or(node.unevaluated_properties).is_none();
            }
        }
    }

    fn allowed(&mut self, values: &[Value], parts: &[NodeId]) -> Vec<Value> {
        let is_allowed = |value: &&Value| {
            parts
                .iter()
                .all(|&part| self.validator.meets_own_rules(part, value))
        };
        values.iter().filter(is_allowed).cloned().collect()
    }

    /// A tuple has all of its items and no others, unless the schema says otherwise.
    fn array(&mut self, nodes: &[&Node], source: NodeId) -> Result<Array, KeywordError> {
        let length = nodes
            .iter()
            .map(|node| node.prefix.len())
            .max()
            .unwrap_or(0);
        self.unions.spend(length * nodes.len(), source)?;
        let mut count = nodes
            .iter()
            .fold(Count::default(), |count, node| count.and(node.item_count));
        let mut at = |index| {
            let schemas = nodes
                .iter()
                .filter_map(|node| node.prefix.get(index).copied().or(node.items));
            self.choice(schemas.collect(), source)
        };
        let prefix = (0..length).map(&mut at).collect();
        let asks_for_more = nodes.iter().any(|node| node.items.is_some())
            || count.least.max(count.most.unwrap_or(0)) > length;
        let rest = (length == 0 || asks_for_more).then(|| at(length));
        if count == Count::default() {
            count.least = length;
        }
        Ok(Array {
            prefix,
            rest,
            count,
        })
    }

    /// An object that lists properties has no others, unless the schema asks for them.
    fn object(&mut self, nodes: &[&'a Node], source: NodeId) -> Result<Object, KeywordError> {
        let count = nodes.iter().fold(Count::default(), |count, node| {
            count.and(node.property_count)
        });
        let required: HashSet<_> = nodes.iter().flat_map(|node| &node.required).collect();
        let key_rules: Vec<_> = nodes
            .iter()
            .filter_map(|node| node.property_names)
            .collect();
        let (listed_keys, free_keys) = self.keys(&key_rules)?;
        let is_open = !nodes.iter().any(|node| node.lists_properties)
            || nodes
                .iter()
                .any(|node| node.additional.or(node.unevaluated_properties).is_some())
            || count.least > nodes.iter().map(|node| node.names.len()).sum();

        let mut names: Vec<_> = nodes.iter().flat_map(|node| &node.names).collect();
        for node in nodes {
            names.extend(&node.required);
            names.extend(node.dependent_names.iter().flat_map(|(_, names)| names));
            let cases = node
                .conditional()
                .map(|case| &self.document[self.unions.target(case)]);
            names.extend(cases.flat_map(|case| case.names.iter().chain(&case.required)));
        }
        names.extend(listed_keys.iter().filter(|_| is_open));
        let rules = nodes
            .iter()
            .map(|node| 1 + node.patterned.len())
            .sum::<usize>();
        self.unions.spend(
            names.iter().map(|name| rules + name.len() / 16).sum(),
            source,
        )?;
        let mut seen = HashSet::new();
        names.retain(|&name| seen.insert(name));

        let mut properties = Vec::new();
        for &name in &names {
            let key = Value::from(name.as_str());
            if required.contains(name)
                || key_rules
                    .iter()
                    .all(|&rule| self.validator.validate(rule, &key).is_ok())
            {
                let schemas: Vec<_> = nodes
                    .iter()
                    .flat_map(|node| node.for_property(name))
                    .collect();
                let is_required = required.contains(name) || self.is_tag(nodes, name, &schemas);
                properties.push(Property {
                    name: name.clone(),
                    value: self.choice(schemas, source),
                    is_required,
                });
            }
        }
        let taken_names: Arc<[String]> = names.into_iter().cloned().collect();
        self.unions.spend(
            free_keys.len() * rules * (rules + taken_names.len()),
            source,
        )?;
        let mut extras = Vec::new();
        for key in free_keys {
            extras.extend(self.extras(nodes, key, &taken_names, is_open, source));
        }
        Ok(Object {
            properties,
            extras,
            count,
        })
    }

    /// A tag with a default is not required, yet a value without it belongs to no one variant.
    fn is_tag(&self, nodes: &[&Node], name: &str, schemas: &[NodeId]) -> bool {
        let is_constant = |&id: &NodeId| {
            self.document[self.unions.target(id)]
                .values
                .as_ref()
                .is_some_and(|(values, _)| values.len() == 1)
        };
        nodes.iter().any(|node| match &node.discriminator {
            Some(tag) => tag == name,
            None => !node.one_of.is_empty() && schemas.iter().any(is_constant),
        })
    }

    /// What `propertyNames` allows: listed names, and kinds of text.
    fn keys(&mut self, rules: &[NodeId]) -> Result<(Vec<String>, Vec<Text>), KeywordError> {
        let (mut listed, mut free) = (Vec::new(), Vec::new());
        for parts in self.unions.of_all(rules)? {
            let nodes = self.nodes(&parts);
            self.plan.needs_check |= is_beyond_shapes(self.document, &nodes);
            if let Some((values, _)) = nodes.iter().find_map(|node| node.values.as_ref()) {
                self.unions.spend(values.len(), parts[0])?;
                listed.extend(values.iter().filter_map(Value::as_str).map(str::to_owned));
            } else if merge::types(&nodes) & types::STRING != 0 {
                free.push(merge::text(&nodes));
            }
        }
        Ok((listed, free))
    }

    fn extras(
        &mut self,
        nodes: &[&Node],
        key: Text,
        taken_names: &Arc<[String]>,
        is_open: bool,
        source: NodeId,
    ) -> Vec<Extra> {
        let mut extras = Vec::new();
        let mut add = |key, taken_patterns, schemas| {
            let value = self.choice(schemas, source);
            extras.push(Extra {
                key,
                taken_names: Arc::clone(taken_names),
                taken_patterns,
                value,
            });
        };
        let mut patterns = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            for (pattern, schema) in &node.patterned {
                let others = nodes
                    .iter()
                    .enumerate()
                    .filter(|&(other, node)| other != index && node.patterned.is_empty());
                let mut key = key.clone();
                key.patterns.push(Arc::clone(pattern));
                patterns.push(Arc::clone(pattern));
                add(
                    key,
                    Vec::new(),
                    [*schema]
                        .into_iter()
                        .chain(others.filter_map(|(_, node)| node.additional))
                        .collect(),
                );
            }
        }
        // Keys that match no pattern come only where the schema speaks of them.
        let mut schemas: Vec<_> = nodes.iter().filter_map(|node| node.additional).collect();
        if schemas.is_empty() {
            schemas.extend(nodes.iter().filter_map(|node| node.unevaluated_properties));
        }
        if is_open && (patterns.is_empty() || !schemas.is_empty()) {
            add(key, patterns, schemas);
        }
        extras
    }
}

/// Whether these subschemas say something that shapes cannot.
fn is_beyond_shapes(document: &Document, nodes: &[&Node]) -> bool {
    let sum = |count: fn(&Node) -> usize| nodes.iter().map(|node| count(node)).sum::<usize>();
    let is_beyond = |node: &&Node| {
        node.is_unique
            || node.contains.is_some()
            || node.not.or(node.condition).or(node.unevaluated_items).or(node.unevaluated_properties).is_some()
            || !node.dependent_names.is_empty()
            || !node.dependent_schemas.is_empty()
            || node.one_of.len() > 1 && !document.variants_may_overlap
            // A grammar cannot keep a key from coming twice.
            || node.property_count.least > 1
            || node.property_names.is_some() && !node.required.is_empty()
    };
    nodes.iter().any(is_beyond)
        || sum(|node| node.patterned.len()) > 1
        || sum(|node| node.step.is_some().into()) > 1
        || sum(|node| (node.format.is_some() || node.decimal.is_some()).into()) > 1
}
