//! A schema as a tool's parameters, rewritten into what llama.cpp converts and matches safely.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::check::Check;
use super::document::{Count, Document, NodeId, ROOT};
use super::error::KeywordError;
use super::pattern::Pattern;
use super::plan::{self, Array, ChoiceId, Number, Object, Plan, Shape, ShapeId, Text};
use super::{overlap, read};
use crate::stack::on_deep_stack;
use crate::{Result, json};

/// In one object. llama.cpp chains a rule for each, and refuses a chain of 256.
const MAX_OPTIONAL: usize = 250;
/// llama.cpp's time for one object grows with the cube of its optional properties.
const MAX_OPTIONAL_CUBED: usize = 8 * MAX_OPTIONAL.pow(3);
const MAX_PROPERTIES: usize = 5000;
/// llama.cpp refuses 128 levels.
const MAX_DEPTH: usize = 100;
/// llama.cpp refuses a repetition that makes 2,000 rules, and an item takes two.
const MAX_COUNT: usize = 900;
/// How many rules counts and patterns may make in all. The rest are left to the check.
const RULES: usize = 50_000;
/// What a pattern costs beyond its size, since llama.cpp copies all rules for each.
const PATTERN_RULES: usize = 200;
/// llama.cpp names each rule by the whole way to it, which a reference cuts short.
const MAX_WAY: usize = 200;

/// The schema to build a call's grammar from, and the check for its arguments.
///
/// Some templates let a string argument be any text, so even a plain schema has a check.
pub fn for_tool(parameters: &Value) -> Result<(Value, Option<Check>)> {
    json::check_limits("a tool's parameters", parameters)?;
    on_deep_stack(|| rewrite(parameters).map_err(KeywordError::in_tool))
}

fn rewrite(parameters: &Value) -> Result<(Value, Option<Check>), KeywordError> {
    let mut document = read::read(parameters)?;
    if document[ROOT].allows_all() {
        return Ok((parameters.clone(), None));
    }
    let plan = plan::build(&document)?;
    let mut uses = vec![0; plan.choices.len()];
    let listed = plan.choices.iter().flat_map(|choice| &choice.shapes);
    let mut shape_uses = vec![0; plan.shapes.len()];
    listed.for_each(|&shape| shape_uses[shape] += 1);
    plan.shapes
        .iter()
        .flat_map(Shape::children)
        .for_each(|choice| uses[choice] += 1);
    let mut writer = Writer {
        document: &document,
        plan: &plan,
        is_swamping: overlap::swamping(&plan),
        uses,
        shape_uses,
        definitions: Map::new(),
        patterns: HashMap::new(),
        enforced: HashSet::new(),
        rules: RULES,
        properties: 0,
        optional_cubed: 0,
    };
    let mut schema = writer.root()?;
    for (id, node) in document.nodes.iter().enumerate() {
        let own = node.pattern.iter().filter(|_| node.decimal.is_none());
        let own = own.filter(|pattern| !writer.enforced.contains(&Arc::as_ptr(pattern)));
        own.chain(node.patterned.iter().map(|(pattern, _)| pattern))
            .try_for_each(|pattern| document.leave_to_check(id, pattern))?;
    }
    if !writer.definitions.is_empty() {
        schema["$defs"] = writer.definitions.into();
    }
    // pydantic means such keys to be the only ones, and llama.cpp's grammar cannot hold a key.
    for (&id, &is_closed) in &plan.has_only_patterned_keys {
        document.nodes[id].is_closed = is_closed;
    }
    Ok((schema, Some(Check::new(document))))
}

#[derive(Clone, Copy)]
struct Place {
    source: NodeId,
    depth: usize,
    /// The length of the names that lead here.
    way: usize,
}

impl Place {
    fn within(self, name: &str) -> Self {
        Self {
            depth: self.depth + 1,
            way: self.way + name.len(),
            ..self
        }
    }
}

struct Writer<'a> {
    document: &'a Document,
    plan: &'a Plan,
    is_swamping: Vec<bool>,
    uses: Vec<usize>,
    shape_uses: Vec<usize>,
    definitions: Map<String, Value>,
    patterns: HashMap<&'a str, Value>,
    enforced: HashSet<*const Pattern>,
    /// What is left of `RULES`.
    rules: usize,
    properties: usize,
    optional_cubed: usize,
}

impl<'a> Writer<'a> {
    /// Templates with a tag for each argument find them only in an object at the very top.
    fn root(&mut self) -> Result<Value, KeywordError> {
        let place = Place {
            source: ROOT,
            depth: 0,
            way: 0,
        };
        let mut objects = self
            .plan
            .shapes_of(0)
            .filter(|shape| matches!(shape, Shape::Object(_)));
        match (objects.next(), objects.next()) {
            (Some(Shape::Object(object)), None) => self.object(object, false, place),
            _ => self.alternatives(0, place),
        }
    }

    fn define(
        &mut self,
        name: String,
        place: Place,
        write: impl FnOnce(&mut Self, Place) -> Result<Value, KeywordError>,
    ) -> Result<Value, KeywordError> {
        let reference = json!({"$ref": format!("#/$defs/{name}")});
        if !self.definitions.contains_key(&name) {
            self.definitions.insert(name.clone(), Value::Null);
            self.definitions[&name] = write(
                self,
                Place {
                    way: 0,
                    ..place.within("")
                },
            )?;
        }
        Ok(reference)
    }

    fn choice(&mut self, id: ChoiceId, place: Place) -> Result<Value, KeywordError> {
        let place = Place {
            source: self.plan.choices[id].source,
            ..place
        };
        if self.uses[id] > 1 || id == 0 || place.way > MAX_WAY {
            return self.define(format!("choice-{id}-of"), place, |writer, place| {
                writer.alternatives(id, place)
            });
        }
        self.alternatives(id, place)
    }

    fn alternatives(&mut self, id: ChoiceId, place: Place) -> Result<Value, KeywordError> {
        let shapes = &self.plan.choices[id].shapes;
        let is_loose = self.is_swamping[id] || place.depth > MAX_DEPTH;
        let is_variant = self
            .plan
            .shapes_of(id)
            .filter(|shape| matches!(shape, Shape::Object(_)))
            .count()
            > 1;
        let place = if shapes.len() > 1 {
            place.within("-0")
        } else {
            place
        };
        let (mut schemas, mut loose) = (Vec::new(), Vec::new());
        for &shape in shapes {
            match &self.plan.shapes[shape] {
                Shape::Array(_) if is_loose => loose.push("array"),
                Shape::Object(_) if is_loose => loose.push("object"),
                _ if self.shape_uses[shape] > 1 => {
                    let write = |writer: &mut Self, place| writer.shape(shape, is_variant, place);
                    schemas.push(self.define(
                        format!("shape-{shape}-{is_variant}"),
                        place,
                        write,
                    )?);
                }
                _ => schemas.push(self.shape(shape, is_variant, place)?),
            }
        }
        schemas.extend(
            ["array", "object"]
                .iter()
                .filter(|kind| loose.contains(kind))
                .map(|kind| json!({"type": kind})),
        );
        Ok(if schemas.len() == 1 {
            schemas.remove(0)
        } else {
            json!({"anyOf": schemas})
        })
    }

    fn shape(
        &mut self,
        id: ShapeId,
        is_variant: bool,
        place: Place,
    ) -> Result<Value, KeywordError> {
        Ok(match &self.plan.shapes[id] {
            Shape::Any => json!({}),
            Shape::Values(values) => match &values[..] {
                [Value::Null] => json!({"type": "null"}),
                [Value::Bool(true), Value::Bool(false)] => json!({"type": "boolean"}),
                _ => json!({"enum": values}),
            },
            Shape::Number(bounds) => number(bounds),
            Shape::Text(text) => self.string(text, place)?,
            Shape::Array(array) => self.array(array, place)?,
            Shape::Object(object) => self.object(object, is_variant, place)?,
        })
    }

    fn afford(&mut self, rules: usize) -> bool {
        self.rules
            .checked_sub(rules)
            .map(|left| self.rules = left)
            .is_some()
    }

    fn counted(&mut self, mut schema: Value, count: Count, keywords: [&str; 2]) -> Value {
        let bounds = [Some(count.least).filter(|&least| least > 0), count.most];
        for (keyword, bound) in keywords.into_iter().zip(bounds) {
            if let Some(bound) = bound.filter(|&bound| bound <= MAX_COUNT && self.afford(bound)) {
                schema[keyword] = bound.into();
            }
        }
        schema
    }

    /// llama.cpp enforces one pattern, or else the length.
    fn string(&mut self, text: &'a Text, place: Place) -> Result<Value, KeywordError> {
        let usable = || text.patterns.iter().filter(|pattern| pattern.suits_gbnf());
        let exact = usable().find(|pattern| pattern.is_exact());
        let own = exact.or_else(|| usable().find(|_| text.format.is_none()));
        let regex = own.and_then(|pattern| Some((pattern.generated()?, pattern.size())));
        let regex = regex.or_else(|| text.format.as_deref().map(|format| (format, format.len())));
        let regex = regex.filter(|(regex, size)| {
            self.patterns.contains_key(regex) || self.afford(size + PATTERN_RULES)
        });
        self.enforced
            .extend(exact.filter(|_| regex.is_some()).map(Arc::as_ptr));
        let Some((regex, _)) = regex else {
            return Ok(self.counted(
                json!({"type": "string"}),
                text.length,
                ["minLength", "maxLength"],
            ));
        };
        if !self.patterns.contains_key(regex) {
            let schema = json!({"type": "string", "pattern": format!("^({regex})$")});
            let reference =
                self.define(format!("text-{}-of", self.patterns.len()), place, |_, _| {
                    Ok(schema)
                })?;
            self.patterns.insert(regex, reference);
        }
        Ok(self.patterns[regex].clone())
    }

    /// llama.cpp knows tuples of one length, and lists of one kind.
    fn array(&mut self, array: &Array, place: Place) -> Result<Value, KeywordError> {
        let place = place.within("-item");
        let items = match (&array.prefix[..], array.rest) {
            (prefix, None) => {
                let items = prefix.iter().map(|&item| self.choice(item, place));
                return Ok(json!({"type": "array", "items": items.collect::<Result<Value, _>>()?}));
            }
            ([], Some(rest)) => self.choice(rest, place)?,
            _ => json!({}),
        };
        Ok(self.counted(
            json!({"type": "array", "items": items}),
            array.count,
            ["minItems", "maxItems"],
        ))
    }

    fn object(
        &mut self,
        object: &Object,
        is_variant: bool,
        place: Place,
    ) -> Result<Value, KeywordError> {
        let optional = object
            .properties
            .iter()
            .filter(|property| !property.is_required)
            .count();
        self.properties += object.properties.len();
        self.optional_cubed = self
            .optional_cubed
            .saturating_add(optional.saturating_pow(3));
        if optional > MAX_OPTIONAL
            || self.optional_cubed > MAX_OPTIONAL_CUBED
            || self.properties > MAX_PROPERTIES
        {
            let problem = format!(
                "{} properties, {optional} of them optional, take the tool past its limit of {MAX_PROPERTIES}, or {MAX_OPTIONAL} optional ones in an object",
                object.properties.len()
            );
            return Err(self.document.fault(
                place.source,
                problem,
                "split the tool, or group the properties into smaller objects",
            ));
        }
        let tag = overlap::tag(self.plan, object).filter(|_| is_variant);
        let others = object
            .properties
            .iter()
            .filter(|property| tag.is_none_or(|tag| tag.name != property.name));
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for property in tag.into_iter().chain(others) {
            properties.insert(
                property.name.clone(),
                self.choice(property.value, place.within(&property.name))?,
            );
            required.extend(property.is_required.then_some(&property.name));
        }
        let additional = match &object.extras[..] {
            [] => false.into(),
            [extra] => self.choice(extra.value, place.within("-additional"))?,
            _ => true.into(),
        };
        Ok(
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": additional}),
        )
    }
}

/// llama.cpp bounds only integers, and takes the ends of 64 bits for no bound.
fn number(number: &Number) -> Value {
    let (first, last) = (number.range.first, number.range.last);
    let limit = i128::from(i64::MAX - 1);
    if !number.is_integer {
        json!({"type": "number"})
    } else if first.max(-limit) > last.min(limit) || first < -limit && last > limit {
        json!({"type": "integer"})
    } else {
        json!({"type": "integer", "minimum": first.max(-limit) as i64, "maximum": last.min(limit) as i64})
    }
}
