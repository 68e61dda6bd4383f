//! A schema with its keywords read and its references resolved.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use serde_json::Value;

use super::error::KeywordError;
use super::format::Decimal;
use super::pattern::Pattern;
use super::range::Range;

pub(super) type NodeId = usize;
pub(super) const ROOT: NodeId = 0;

/// A set of JSON types.
pub(super) mod types {
    pub(crate) const NULL: u8 = 1;
    pub(crate) const BOOLEAN: u8 = 2;
    pub(crate) const INTEGER: u8 = 4;
    pub(crate) const FRACTION: u8 = 8;
    pub(crate) const NUMBER: u8 = INTEGER | FRACTION;
    pub(crate) const STRING: u8 = 16;
    pub(crate) const ARRAY: u8 = 32;
    pub(crate) const OBJECT: u8 = 64;
    pub(crate) const ALL: u8 = 127;
}

/// How many characters, items or properties there may be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Count {
    pub(super) least: usize,
    pub(super) most: Option<usize>,
}

impl Count {
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            least: self.least.max(other.least),
            most: self.most.into_iter().chain(other.most).min(),
        }
    }

    pub(super) fn allows(self, count: usize) -> bool {
        count >= self.least && self.most.is_none_or(|most| count <= most)
    }

    pub(super) fn is_possible(self) -> bool {
        self.allows(self.least)
    }
}

/// A known `format`.
#[derive(Debug)]
pub(super) struct Format {
    pub(super) generated: String,
    pub(super) accepted: Pattern,
}

/// One subschema.
#[derive(Debug, Default)]
pub(super) struct Node {
    /// The subschema that holds this one, and the way from there.
    pub(super) place: (Option<NodeId>, String),
    /// Whether it says more than that other subschemas apply.
    pub(super) has_own_rules: bool,
    pub(super) types: Option<u8>,
    /// The types that its keywords are about.
    pub(super) implied_types: u8,
    /// `enum` or `const`, and the same as [`canonical`] text.
    pub(super) values: Option<(Vec<Value>, HashSet<String>)>,

    /// `allOf` and `$ref`.
    pub(super) all_of: Vec<NodeId>,
    pub(super) any_of: Vec<NodeId>,
    pub(super) one_of: Vec<NodeId>,
    pub(super) discriminator: Option<String>,
    pub(super) not: Option<NodeId>,
    pub(super) condition: Option<NodeId>,
    pub(super) then: Option<NodeId>,
    pub(super) otherwise: Option<NodeId>,

    pub(super) range: Range,
    pub(super) step: Option<f64>,

    pub(super) length: Count,
    pub(super) pattern: Option<Arc<Pattern>>,
    pub(super) format: Option<Arc<Format>>,
    pub(super) decimal: Option<Decimal>,

    pub(super) prefix: Vec<NodeId>,
    pub(super) items: Option<NodeId>,
    pub(super) unevaluated_items: Option<NodeId>,
    pub(super) item_count: Count,
    pub(super) is_unique: bool,
    pub(super) contains: Option<(NodeId, Count)>,

    pub(super) lists_properties: bool,
    /// In the schema's order.
    pub(super) names: Vec<String>,
    pub(super) properties: BTreeMap<String, NodeId>,
    pub(super) required: Vec<String>,
    pub(super) patterned: Vec<(Arc<Pattern>, NodeId)>,
    /// Whether the check turns down a key that matches none of `patterned`.
    pub(super) is_closed: bool,
    pub(super) additional: Option<NodeId>,
    pub(super) unevaluated_properties: Option<NodeId>,
    pub(super) property_names: Option<NodeId>,
    pub(super) property_count: Count,
    pub(super) dependent_names: Vec<(String, Vec<String>)>,
    pub(super) dependent_schemas: Vec<(String, NodeId)>,
}

impl Node {
    pub(super) fn allows_all(&self) -> bool {
        !self.has_own_rules && self.all_of.is_empty() && self.any_of.is_empty()
    }

    /// The subschemas that apply to the same value only in some cases.
    pub(super) fn conditional(&self) -> impl Iterator<Item = NodeId> {
        let dependent = self.dependent_schemas.iter().map(|&(_, schema)| schema);
        self.then.into_iter().chain(self.otherwise).chain(dependent)
    }

    /// The subschemas that a property must meet.
    pub(super) fn for_property(&self, name: &str) -> Vec<NodeId> {
        let patterned = self
            .patterned
            .iter()
            .filter(|(pattern, _)| pattern.matches(name));
        let named = self.properties.get(name).copied();
        let mut schemas: Vec<_> = named
            .into_iter()
            .chain(patterned.map(|&(_, schema)| schema))
            .collect();
        if schemas.is_empty() {
            schemas.extend(self.additional);
        }
        schemas
    }
}

#[derive(Debug, Default)]
pub(super) struct Document {
    pub(super) nodes: Vec<Node>,
    /// serde takes the first variant that matches, so a type's `oneOf` may match twice.
    pub(super) variants_may_overlap: bool,
}

impl Index<NodeId> for Document {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Document {
    pub(super) fn fault(
        &self,
        id: NodeId,
        problem: impl Into<String>,
        fix: &'static str,
    ) -> KeywordError {
        let ancestors = std::iter::successors(Some(id), |&id| self[id].place.0);
        let mut steps: Vec<_> = ancestors.map(|id| self[id].place.1.as_str()).collect();
        steps.reverse();
        KeywordError {
            place: steps.join("/"),
            problem: problem.into(),
            fix,
        }
    }

    /// Makes sure that a pattern which the grammar does not enforce can be checked.
    pub(super) fn leave_to_check(&self, id: NodeId, pattern: &Pattern) -> Result<(), KeywordError> {
        pattern.prepare_check().map_err(|reason| {
            let problem = format!("`pattern` can be neither enforced nor checked: {reason}");
            self.fault(
                id,
                problem,
                "simplify the pattern, and anchor it with ^ and $",
            )
        })
    }
}

/// Text that is equal for values that JSON Schema calls equal.
pub(super) fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => {
            (number.as_f64().unwrap_or_default() + 0.0).to_string()
        }
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(canonical).collect::<Vec<_>>().join(",")
        ),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields
                .iter()
                .map(|(name, field)| format!("{name:?}:{}", canonical(field)))
                .collect();
            fields.sort();
            format!("{{{}}}", fields.join(","))
        }
        _ => value.to_string(),
    }
}
