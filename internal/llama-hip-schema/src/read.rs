//! Reads a schema of any draft from 4 to 2020-12. Each subschema is read once, however often it is used.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Number, Value};

use super::document::{Count, Document, Format, Node, NodeId, canonical, types};
use super::error::KeywordError;
use super::format::{self, Decimal};
use super::pattern::Pattern;
use super::range::Range;

/// How many references and combinations may follow each other without entering a value.
const MAX_CHAIN: usize = 256;
/// For all patterns together, with their repetitions written out.
const MAX_PATTERN_SIZE: usize = 1_000_000;

pub(super) fn read(root: &Value) -> Result<Document, KeywordError> {
    let mut reader = Reader {
        root,
        document: Document::default(),
        sources: Vec::new(),
        ids: HashMap::new(),
        patterns: HashMap::new(),
        pattern_size: 0,
        formats: HashMap::new(),
    };
    reader.id_of(root, None, "#".into());
    let mut id = 0;
    while id < reader.sources.len() {
        let node = reader
            .node(id)
            .map_err(|problem| reader.document.fault(id, problem, "correct it there"))?;
        let place = std::mem::take(&mut reader.document.nodes[id].place);
        reader.document.nodes[id] = Node { place, ..node };
        id += 1;
    }
    let mut lengths = vec![None; id];
    (0..id).try_for_each(|id| chain_length(&reader.document, id, 0, &mut lengths).map(drop))?;
    Ok(reader.document)
}

fn chain_length(
    document: &Document,
    id: NodeId,
    depth: usize,
    lengths: &mut [Option<usize>],
) -> Result<usize, KeywordError> {
    if depth + lengths[id].unwrap_or(0) > MAX_CHAIN {
        let problem = format!("references run in a circle, or more than {MAX_CHAIN} in a row");
        return Err(document.fault(id, problem, "refer to the definition itself"));
    }
    if let Some(length) = lengths[id] {
        return Ok(length);
    }
    let node = &document[id];
    let combined = node
        .all_of
        .iter()
        .chain(&node.any_of)
        .chain(&node.one_of)
        .copied();
    let mut length = 0;
    for next in combined
        .chain(node.not)
        .chain(node.condition)
        .chain(node.conditional())
    {
        length = length.max(1 + chain_length(document, next, depth + 1, lengths)?);
    }
    lengths[id] = Some(length);
    Ok(length)
}

struct Reader<'a> {
    root: &'a Value,
    document: Document,
    sources: Vec<&'a Value>,
    ids: HashMap<*const Value, NodeId>,
    patterns: HashMap<&'a str, Arc<Pattern>>,
    pattern_size: usize,
    formats: HashMap<&'a str, Arc<Format>>,
}

impl<'a> Reader<'a> {
    fn id_of(&mut self, source: &'a Value, parent: Option<NodeId>, way: String) -> NodeId {
        *self.ids.entry(source).or_insert_with(|| {
            self.sources.push(source);
            self.document.nodes.push(Node {
                place: (parent, way),
                ..Node::default()
            });
            self.sources.len() - 1
        })
    }

    fn node(&mut self, id: NodeId) -> Result<Node, String> {
        let mut node = Node::default();
        match self.sources[id] {
            Value::Bool(true) => {}
            Value::Bool(false) => (node.types, node.has_own_rules) = (Some(0), true),
            Value::Object(schema) => {
                // Some clients write a keyword that is not set as null.
                for (keyword, value) in schema
                    .iter()
                    .filter(|(keyword, value)| !value.is_null() || *keyword == "const")
                {
                    self.keyword(id, &mut node, schema, keyword, value)
                        .map_err(|problem| format!("`{keyword}` {problem}"))?;
                }
            }
            _ => return Err("a schema must be an object, true or false".into()),
        }
        Ok(node)
    }

    fn keyword(
        &mut self,
        id: NodeId,
        node: &mut Node,
        schema: &'a Map<String, Value>,
        keyword: &str,
        value: &'a Value,
    ) -> Result<(), String> {
        let mut one = || Some(self.id_of(value, Some(id), keyword.into()));
        let is_set = |flag: &str| schema.get(flag) == Some(&Value::Bool(true));
        match keyword {
            "$ref" => node.all_of.push(self.resolve(text(value)?)?),
            "allOf" => node.all_of.extend(self.list(id, keyword, value)?),
            "anyOf" | "oneOf" if list(value)?.is_empty() => return Err("is empty".into()),
            "anyOf" => node.any_of = self.list(id, keyword, value)?,
            "oneOf" => node.one_of = self.list(id, keyword, value)?,
            "discriminator" => {
                node.discriminator = value["propertyName"].as_str().map(str::to_owned)
            }
            "not" => node.not = one(),
            "if" => node.condition = one(),
            "then" => node.then = one(),
            "else" => node.otherwise = one(),
            "$dynamicRef" | "$recursiveRef" => {
                return Err("cannot be followed, unlike `$ref`".into());
            }
            "type" => node.types = Some(type_set(value)?),
            "const" => restrict(node, std::slice::from_ref(value)),
            "enum" => restrict(node, list(value)?),
            // Draft 4 makes these flags of the other bounds.
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => {}
            "minimum" | "exclusiveMinimum" => {
                let is_exclusive = keyword != "minimum" || is_set("exclusiveMinimum");
                node.range = node.range.and(Range::from(&number(value)?, is_exclusive));
            }
            "maximum" | "exclusiveMaximum" => {
                let is_exclusive = keyword != "maximum" || is_set("exclusiveMaximum");
                node.range = node.range.and(Range::up_to(&number(value)?, is_exclusive));
            }
            "multipleOf" => {
                let step = number(value)?.as_f64().filter(|&step| step != 0.0);
                node.step = Some(step.ok_or("is zero")?.abs());
            }
            "minLength" => node.length.least = count(value)?,
            "maxLength" => node.length.most = Some(count(value)?),
            "pattern" => {
                node.decimal = Decimal::of_pattern(text(value)?);
                node.pattern = Some(self.pattern(text(value)?)?);
            }
            "format" => {
                let (name, has_pattern) = (text(value)?, schema.contains_key("pattern"));
                node.range = node.range.and(Range::of_format(name).unwrap_or_default());
                // zod's patterns allow what these formats do not: no zone, or no seconds.
                if !(has_pattern && name.ends_with("time")) {
                    node.format = self.format(name)?;
                }
            }
            "prefixItems" => node.prefix = self.list(id, keyword, value)?,
            "items" if value.is_array() => node.prefix = self.list(id, keyword, value)?,
            "items" => node.items = one(),
            "additionalItems" if schema.get("items").is_some_and(Value::is_array) => {
                node.items = one()
            }
            "unevaluatedItems" => node.unevaluated_items = one(),
            "minItems" => node.item_count.least = count(value)?,
            "maxItems" => node.item_count.most = Some(count(value)?),
            "uniqueItems" => node.is_unique = is_set(keyword),
            "contains" => {
                let bound = |keyword| schema.get(keyword).map(count).transpose();
                let (least, most) = (bound("minContains")?.unwrap_or(1), bound("maxContains")?);
                node.contains = one().map(|item| (item, Count { least, most }));
            }
            "properties" => {
                node.lists_properties = true;
                for (name, property) in object(value)? {
                    let property_id = self.id_of(property, Some(id), format!("{keyword}/{name}"));
                    node.names.push(name.clone());
                    node.properties.insert(name.clone(), property_id);
                    // Draft 3's form, which hand-written tools still have.
                    if property["required"] == true {
                        node.required.push(name.clone());
                    }
                }
            }
            "required" if value.is_boolean() => return Ok(()),
            "required" => node.required.extend(names(value)?),
            "patternProperties" => {
                for (source, property) in object(value)? {
                    let property = self.id_of(property, Some(id), format!("{keyword}/{source}"));
                    node.patterned.push((self.pattern(source)?, property));
                }
            }
            "additionalProperties" => node.additional = one(),
            "unevaluatedProperties" => node.unevaluated_properties = one(),
            "propertyNames" => node.property_names = one(),
            "minProperties" => node.property_count.least = count(value)?,
            "maxProperties" => node.property_count.most = Some(count(value)?),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (name, dependent) in object(value)? {
                    if dependent.is_array() {
                        node.dependent_names.push((name.clone(), names(dependent)?));
                    } else {
                        let dependent =
                            self.id_of(dependent, Some(id), format!("{keyword}/{name}"));
                        node.dependent_schemas.push((name.clone(), dependent));
                    }
                }
            }
            _ => return Ok(()),
        }
        node.has_own_rules |= !matches!(keyword, "$ref" | "allOf" | "anyOf");
        node.implied_types |= match keyword {
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                types::NUMBER
            }
            "minLength" | "maxLength" | "pattern" => types::STRING,
            "format" if node.format.is_some() => types::STRING,
            "items" | "prefixItems" | "minItems" | "maxItems" => types::ARRAY,
            "properties" | "required" | "additionalProperties" | "patternProperties" => {
                types::OBJECT
            }
            _ => 0,
        };
        Ok(())
    }

    fn list(&mut self, id: NodeId, keyword: &str, value: &'a Value) -> Result<Vec<NodeId>, String> {
        let schemas = list(value)?.iter().enumerate();
        Ok(schemas
            .map(|(index, schema)| self.id_of(schema, Some(id), format!("{keyword}/{index}")))
            .collect())
    }

    fn resolve(&mut self, reference: &str) -> Result<NodeId, String> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| pointer.trim_end_matches('/'));
        let target = pointer
            .and_then(|pointer| {
                self.root
                    .pointer(pointer)
                    .or_else(|| self.root.pointer(&percent_decoded(pointer)?))
            })
            .ok_or_else(|| {
                format!("leads to {reference:.200}, which is no place in this schema")
            })?;
        Ok(self.id_of(target, None, reference.into()))
    }

    fn pattern(&mut self, source: &'a str) -> Result<Arc<Pattern>, String> {
        if !self.patterns.contains_key(source) {
            let pattern =
                Pattern::new(source).map_err(|problem| format!("cannot be used: {problem}"))?;
            // The regex engine gives up on a large pattern, so there is a most that one can cost.
            self.pattern_size += pattern.size().min(MAX_PATTERN_SIZE / 10)
                + pattern.generated().map_or(0, str::len) / 4;
            if self.pattern_size > MAX_PATTERN_SIZE {
                return Err(format!(
                    "takes the schema's patterns past the limit of {MAX_PATTERN_SIZE} characters"
                ));
            }
            self.patterns.insert(source, Arc::new(pattern));
        }
        Ok(Arc::clone(&self.patterns[source]))
    }

    fn format(&mut self, name: &'a str) -> Result<Option<Arc<Format>>, String> {
        if !self.formats.contains_key(name)
            && let Some(format::Format {
                generated,
                accepted,
            }) = format::lookup(name)
        {
            let accepted = Pattern::new(&format!("^({accepted})$"))?;
            self.formats.insert(
                name,
                Arc::new(Format {
                    generated,
                    accepted,
                }),
            );
        }
        Ok(self.formats.get(name).cloned())
    }
}

fn restrict(node: &mut Node, values: &[Value]) {
    let is_allowed = |value: &&Value| {
        node.values
            .as_ref()
            .is_none_or(|(_, earlier)| earlier.contains(&canonical(value)))
    };
    let values: Vec<_> = values.iter().filter(is_allowed).cloned().collect();
    let texts = values.iter().map(canonical).collect();
    node.values = Some((values, texts));
}

fn type_set(value: &Value) -> Result<u8, String> {
    let names = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    names.iter().try_fold(0, |set, name| {
        Ok(set
            | match text(name)? {
                "null" => types::NULL,
                "boolean" => types::BOOLEAN,
                "integer" => types::INTEGER,
                "number" => types::NUMBER,
                "string" => types::STRING,
                "array" => types::ARRAY,
                "object" => types::OBJECT,
                other => {
                    return Err(format!(
                        "is \"{other:.100}\", which is no type of JSON Schema"
                    ));
                }
            })
    })
}

fn text(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| "must be a string".into())
}

fn list(value: &Value) -> Result<&[Value], String> {
    value
        .as_array()
        .map(Vec::as_slice)
        .ok_or_else(|| "must be a list".into())
}

fn object(value: &Value) -> Result<&Map<String, Value>, String> {
    value.as_object().ok_or_else(|| "must be an object".into())
}

fn names(value: &Value) -> Result<Vec<String>, String> {
    list(value)?
        .iter()
        .map(|name| text(name).map(str::to_owned))
        .collect()
}

/// Schemas that came through Protocol Buffers have their numbers in quotes.
fn number(value: &Value) -> Result<Number, String> {
    let quoted = || value.as_str()?.parse().ok();
    value
        .as_number()
        .cloned()
        .or_else(quoted)
        .ok_or_else(|| "must be a number".into())
}

fn count(value: &Value) -> Result<usize, String> {
    let count = number(value)?
        .as_f64()
        .filter(|count| *count >= 0.0 && count.fract() == 0.0);
    Ok(count.ok_or("must be a whole number, 0 or more")? as usize)
}

fn percent_decoded(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
