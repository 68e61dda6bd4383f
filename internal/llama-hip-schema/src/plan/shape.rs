//! What a plan is made of.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::document::{Count, NodeId};
use crate::format::Decimal;
use crate::pattern::Pattern;
use crate::range::Range;

pub(crate) type ChoiceId = usize;
pub(crate) type ShapeId = usize;

/// The first choice is the whole value's. Every shape that a choice lists has a value.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) choices: Vec<Choice>,
    pub(crate) shapes: Vec<Shape>,
    /// Whether a value of these shapes can still break the schema.
    pub(crate) needs_check: bool,
    /// For each subschema with `patternProperties`, whether those are all the keys wherever it applies.
    pub(crate) has_only_patterned_keys: HashMap<NodeId, bool>,
}

/// The shapes that may stand in one place. With none, nothing may.
pub(crate) struct Choice {
    pub(crate) source: NodeId,
    pub(crate) shapes: Vec<ShapeId>,
}

pub(crate) enum Shape {
    Any,
    Values(Vec<Value>),
    Number(Number),
    Text(Text),
    Array(Array),
    Object(Object),
}

#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub(crate) range: Range,
    pub(crate) is_integer: bool,
    pub(crate) step: Option<f64>,
}

#[derive(Clone, Default)]
pub(crate) struct Text {
    pub(crate) length: Count,
    pub(crate) patterns: Vec<Arc<Pattern>>,
    /// A regex that needs no escapes in JSON.
    pub(crate) format: Option<String>,
    pub(crate) decimal: Option<Decimal>,
}

pub(crate) struct Array {
    pub(crate) prefix: Vec<ChoiceId>,
    pub(crate) rest: Option<ChoiceId>,
    pub(crate) count: Count,
}

pub(crate) struct Object {
    pub(crate) properties: Vec<Property>,
    pub(crate) extras: Vec<Extra>,
    pub(crate) count: Count,
}

pub(crate) struct Property {
    pub(crate) name: String,
    pub(crate) value: ChoiceId,
    pub(crate) is_required: bool,
}

/// Properties whose names the schema does not list.
#[cfg_attr(not(feature = "json"), expect(dead_code))]
pub(crate) struct Extra {
    pub(crate) key: Text,
    /// Keys that are listed, or that another `Extra` is for.
    pub(crate) taken_names: Arc<[String]>,
    pub(crate) taken_patterns: Vec<Arc<Pattern>>,
    pub(crate) value: ChoiceId,
}

impl Shape {
    pub(crate) fn children(&self) -> Vec<ChoiceId> {
        match self {
            Self::Array(array) => array.prefix.iter().copied().chain(array.rest).collect(),
            Self::Object(object) => {
                let named = object.properties.iter().map(|property| property.value);
                named
                    .chain(object.extras.iter().map(|extra| extra.value))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Plan {
    pub(crate) fn shapes_of(&self, choice: ChoiceId) -> impl Iterator<Item = &Shape> {
        self.choices[choice]
            .shapes
            .iter()
            .map(|&shape| &self.shapes[shape])
    }

    /// The only value that a choice allows.
    pub(crate) fn constant(&self, choice: ChoiceId) -> Option<&Value> {
        match self.choices[choice].shapes[..] {
            [shape] => match &self.shapes[shape] {
                Shape::Values(values) if values.len() == 1 => values.first(),
                _ => None,
            },
            _ => None,
        }
    }
}
