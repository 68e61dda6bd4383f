//! Validates a value, in time that references and unions cannot multiply.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Number, Value};

use super::document::{Count, Document, Node, NodeId, canonical, types};

const MAX_STEPS: usize = 5_000_000;

/// A keyword that a value breaks.
#[derive(Clone, Debug)]
pub(super) struct Miss {
    pub(super) keyword: &'static str,
    /// The way to the value, innermost step first.
    pub(super) way: Vec<String>,
}

/// The positions of the items or properties that a subschema looked at.
type Evaluated = BTreeSet<usize>;
type Outcome<T = ()> = Result<T, Miss>;

fn require(is_met: bool, keyword: &'static str) -> Outcome {
    if is_met {
        Ok(())
    } else {
        Err(Miss {
            keyword,
            way: Vec::new(),
        })
    }
}

fn require_count(
    bounds: Count,
    count: usize,
    too_few: &'static str,
    too_many: &'static str,
) -> Outcome {
    require(count >= bounds.least, too_few)?;
    require(bounds.allows(count), too_many)
}

pub(super) struct Validator<'a> {
    document: &'a Document,
    /// By the value's address, so it is emptied for each value that comes from outside.
    known: HashMap<(NodeId, *const Value), Outcome<Evaluated>>,
    steps: usize,
}

impl<'a> Validator<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self {
            document,
            known: HashMap::new(),
            steps: 0,
        }
    }

    /// If so, the outcomes mean nothing.
    pub(super) fn gave_up(&self) -> bool {
        self.steps > MAX_STEPS
    }

    pub(super) fn validate(&mut self, id: NodeId, value: &Value) -> Outcome {
        let outer = std::mem::take(&mut self.known);
        let outcome = self.whole(id, value);
        self.known = outer;
        outcome.map(drop)
    }

    /// Leaves out `allOf`, `anyOf`, `oneOf` and `$ref`, which the caller has taken apart.
    pub(super) fn meets_own_rules(&mut self, id: NodeId, value: &Value) -> bool {
        self.known = HashMap::new();
        self.own(&self.document[id], value, &mut Evaluated::new())
            .is_ok()
    }

    fn whole(&mut self, id: NodeId, value: &Value) -> Outcome<Evaluated> {
        self.steps += 1;
        require(!self.gave_up(), "$ref")?;
        let (node, mut evaluated) = (&self.document[id], Evaluated::new());
        self.own(node, value, &mut evaluated)?;
        for &part in &node.all_of {
            let key = (part, std::ptr::from_ref(value));
            if !self.known.contains_key(&key) {
                let outcome = self.whole(part, value);
                self.known.insert(key, outcome);
            }
            let positions = self.known[&key].clone()?;
            self.steps += positions.len();
            evaluated.extend(positions);
        }
        self.matches(&node.any_of, value, &mut evaluated)?;
        let matches = self.matches(&node.one_of, value, &mut evaluated)?;
        require(matches <= 1 || self.document.variants_may_overlap, "oneOf")?;
        self.unevaluated(node, value, &mut evaluated)?;
        Ok(evaluated)
    }

    /// Where no branch matches, the one that got furthest says the most.
    fn matches(
        &mut self,
        branches: &[NodeId],
        value: &Value,
        evaluated: &mut Evaluated,
    ) -> Outcome<usize> {
        let (mut matches, mut misses) = (0, Vec::new());
        for &branch in branches {
            match self.whole(branch, value) {
                Ok(positions) => {
                    matches += 1;
                    evaluated.extend(positions);
                }
                Err(miss) => misses.push(miss),
            }
        }
        let progress = |miss: &Miss| (!matches!(miss.keyword, "type" | "enum"), miss.way.len());
        misses
            .into_iter()
            .max_by_key(progress)
            .filter(|_| matches == 0)
            .map_or(Ok(matches), Err)
    }

    fn own(&mut self, node: &Node, value: &Value, evaluated: &mut Evaluated) -> Outcome {
        self.steps += 1;
        require(
            node.types.is_none_or(|types| types & type_of(value) != 0),
            "type",
        )?;
        if let Some((_, texts)) = &node.values {
            let text = canonical(value);
            self.steps += text.len() / 64;
            require(texts.contains(&text), "enum")?;
        }
        match value {
            Value::Number(number) => {
                node.range
                    .broken_by(number)
                    .map_or(Ok(()), |keyword| require(false, keyword))?;
                require(
                    node.step.is_none_or(|step| is_multiple(number, step)),
                    "multipleOf",
                )?;
            }
            Value::String(text) => {
                self.steps += text.len() / 64;
                require_count(node.length, text.chars().count(), "minLength", "maxLength")?;
                match (&node.pattern, &node.format) {
                    (Some(pattern), _) if !pattern.matches(text) => require(false, "pattern")?,
                    (_, Some(format)) => require(format.accepted.matches(text), "format")?,
                    _ => {}
                }
            }
            Value::Array(items) => self.array(node, items, evaluated)?,
            Value::Object(fields) => {
                self.object(node, fields, evaluated)?;
                for (_, schema) in node
                    .dependent_schemas
                    .iter()
                    .filter(|(name, _)| fields.contains_key(name))
                {
                    evaluated.extend(self.whole(*schema, value)?);
                }
            }
            _ => {}
        }
        require(
            node.not.is_none_or(|not| self.whole(not, value).is_err()),
            "not",
        )?;
        if let Some(condition) = node.condition {
            let met = self.whole(condition, value).ok();
            if let Some(branch) = if met.is_some() {
                node.then
            } else {
                node.otherwise
            } {
                evaluated.extend(self.whole(branch, value)?);
            }
            evaluated.extend(met.into_iter().flatten());
        }
        Ok(())
    }

    fn array(&mut self, node: &Node, items: &[Value], evaluated: &mut Evaluated) -> Outcome {
        require_count(node.item_count, items.len(), "minItems", "maxItems")?;
        for (index, item) in items.iter().enumerate() {
            let Some(schema) = node.prefix.get(index).copied().or(node.items) else {
                break;
            };
            self.inside(schema, &index, item, "items")?;
            evaluated.insert(index);
        }
        if let Some((schema, bounds)) = node.contains {
            let found: Vec<_> = (0..items.len())
                .filter(|&index| self.whole(schema, &items[index]).is_ok())
                .collect();
            require_count(bounds, found.len(), "contains", "maxContains")?;
            evaluated.extend(found);
        }
        if node.is_unique {
            let texts: HashSet<_> = items.iter().map(canonical).collect();
            self.steps += items.len();
            require(texts.len() == items.len(), "uniqueItems")?;
        }
        Ok(())
    }

    fn object(
        &mut self,
        node: &Node,
        fields: &Map<String, Value>,
        evaluated: &mut Evaluated,
    ) -> Outcome {
        require_count(
            node.property_count,
            fields.len(),
            "minProperties",
            "maxProperties",
        )?;
        for (index, (name, field)) in fields.iter().enumerate() {
            self.steps += 1 + node.patterned.len();
            if let Some(schema) = node.property_names {
                let is_allowed = self.validate(schema, &name.as_str().into()).is_ok();
                require(is_allowed, "propertyNames").map_err(|miss| miss.within(name))?;
            }
            let schemas = node.for_property(name);
            require(!(node.is_closed && schemas.is_empty()), "patternProperties")
                .map_err(|miss| miss.within(name))?;
            for schema in schemas {
                self.inside(schema, name, field, "additionalProperties")?;
                evaluated.insert(index);
            }
        }
        let dependent = node
            .dependent_names
            .iter()
            .filter(|(name, _)| fields.contains_key(name));
        let dependent = dependent
            .flat_map(|(_, names)| names)
            .map(|name| (name, "dependentRequired"));
        let mut required = node
            .required
            .iter()
            .map(|name| (name, "required"))
            .chain(dependent);
        required.try_for_each(|(name, keyword)| {
            require(fields.contains_key(name), keyword).map_err(|miss| miss.within(name))
        })
    }

    fn unevaluated(&mut self, node: &Node, value: &Value, evaluated: &mut Evaluated) -> Outcome {
        if let (Value::Array(items), Some(schema)) = (value, node.unevaluated_items) {
            for (index, item) in items
                .iter()
                .enumerate()
                .filter(|(index, _)| evaluated.insert(*index))
            {
                self.inside(schema, &index, item, "unevaluatedItems")?;
            }
        }
        if let (Value::Object(fields), Some(schema)) = (value, node.unevaluated_properties) {
            for (_, (name, field)) in fields
                .iter()
                .enumerate()
                .filter(|(index, _)| evaluated.insert(*index))
            {
                self.inside(schema, name, field, "unevaluatedProperties")?;
            }
        }
        Ok(())
    }

    /// The schema `false` has no keyword of its own, so `keyword` stands for it.
    fn inside(
        &mut self,
        id: NodeId,
        step: &dyn ToString,
        value: &Value,
        keyword: &'static str,
    ) -> Outcome {
        require(self.document[id].types != Some(0), keyword)
            .and_then(|()| self.whole(id, value).map(drop))
            .map_err(|miss| miss.within(step))
    }
}

impl Miss {
    fn within(mut self, step: &dyn ToString) -> Self {
        self.way.push(step.to_string());
        self
    }
}

fn type_of(value: &Value) -> u8 {
    match value {
        Value::Null => types::NULL,
        Value::Bool(_) => types::BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            types::INTEGER
        }
        Value::Number(_) => types::FRACTION,
        Value::String(_) => types::STRING,
        Value::Array(_) => types::ARRAY,
        Value::Object(_) => types::OBJECT,
    }
}

/// 0.3 is a multiple of 0.1, although their doubles are not.
fn is_multiple(number: &Number, step: f64) -> bool {
    match number.as_i128() {
        Some(whole) if step.fract() == 0.0 => whole % step as i128 == 0,
        _ => {
            let times = number.as_f64().unwrap_or_default() / step;
            (times - times.round()).abs() <= times.abs() * 4.0 * f64::EPSILON
        }
    }
}
