//! Writes a plan as a grammar for llguidance. Its own compiler of schemas lets digits run on for ever,
//! and knows neither the keys of a map nor bounds past 2^53.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::digits;
use super::document::{Count, Document, NodeId};
use super::error::KeywordError;
use super::pattern::Pattern;
use super::plan::{Array, ChoiceId, Extra, Number, Object, Plan, Shape, ShapeId, Text};
use super::range::Range;

const CHARACTER: &str = r#"([^"\\\x00-\x1F\x7F]|\\(["\\bfnrt]|u00[01][0-9a-fA-F]|u007[fF]))"#;
/// With the white space fixed, whole keys are forced, and are evaluated in one batch.
const COMMA: &str = r#"", ""#;
const COLON: &str = r#"": ""#;
/// Greater counts are left to the check.
const MAX_COUNT: usize = 1 << 20;
/// llguidance follows at most 2,000 rules at once, and each of these takes two.
const MAX_OPTIONAL: usize = 800;
const MAX_BYTES: usize = 4 << 20;

/// Returns the grammar, and whether its output can still break the schema.
pub(super) fn write(document: &Document, plan: &Plan) -> Result<(String, bool), KeywordError> {
    let mut writer = Writer {
        document,
        plan,
        source: 0,
        text: "start: c0\n".into(),
        names: HashMap::new(),
        shapes: HashMap::new(),
        pending: vec![0],
        is_wanted: vec![false; plan.choices.len()],
        needs_check: plan.needs_check,
    };
    writer.is_wanted[0] = true;
    while let Some(choice) = writer.pending.pop() {
        writer.choice(choice)?;
    }
    Ok((writer.text, writer.needs_check))
}

struct Writer<'a> {
    document: &'a Document,
    plan: &'a Plan,
    /// The subschema at hand.
    source: NodeId,
    text: String,
    /// Equal definitions share a name.
    names: HashMap<String, String>,
    shapes: HashMap<ShapeId, String>,
    pending: Vec<ChoiceId>,
    is_wanted: Vec<bool>,
    needs_check: bool,
}

impl Writer<'_> {
    /// A capital `prefix` makes a terminal.
    fn define(&mut self, prefix: char, body: String) -> String {
        let name = format!("{prefix}{}", self.names.len());
        let name = self
            .names
            .entry(format!("{prefix}{body}"))
            .or_insert_with(|| {
                self.text += &format!("{name}: {body}\n");
                name
            });
        name.clone()
    }

    fn refer(&mut self, choice: ChoiceId) -> String {
        if !std::mem::replace(&mut self.is_wanted[choice], true) {
            self.pending.push(choice);
        }
        format!("c{choice}")
    }

    fn choice(&mut self, id: ChoiceId) -> Result<(), KeywordError> {
        let choice = &self.plan.choices[id];
        self.source = choice.source;
        let mut names = Vec::new();
        for &shape in &choice.shapes {
            if !self.shapes.contains_key(&shape) {
                let name = self.shape(&self.plan.shapes[shape])?;
                self.shapes.insert(shape, name);
            }
            names.push(self.shapes[&shape].clone());
            if self.text.len() > MAX_BYTES {
                let problem = format!("the grammar grows past the limit of {MAX_BYTES} bytes");
                return Err(self
                    .document
                    .fault(self.source, problem, "simplify the schema"));
            }
        }
        // However many values there are, the parser follows them as one terminal.
        let (terminals, mut rules): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.starts_with('T'));
        match terminals.len() {
            0 | 1 => rules.extend(terminals),
            _ => rules.push(self.define('T', terminals.join(" | "))),
        }
        self.text += &format!("c{id}: {}\n", rules.join(" | "));
        Ok(())
    }

    fn shape(&mut self, shape: &Shape) -> Result<String, KeywordError> {
        Ok(match shape {
            Shape::Any => self.any()?,
            Shape::Values(values) => {
                let literals: Vec<_> = values
                    .iter()
                    .map(|value| literal(&one_line(value)))
                    .collect();
                self.define('T', literals.join(" | "))
            }
            Shape::Number(number) => self.number(number),
            Shape::Text(text) => self.string(text)?,
            Shape::Array(array) => self.array(array),
            Shape::Object(object) => self.object(object)?,
        })
    }

    fn any(&mut self) -> Result<String, KeywordError> {
        if self.names.insert("any".into(), "any".into()).is_none() {
            let (string, number) = (
                self.string(&Text::default())?,
                self.define('T', digits::number(Range::default(), None)),
            );
            let pair = format!("{string} {COLON} any");
            self.text += &format!(
                r#"any: "null" | "true" | "false" | {number} | {string} | "[" (any ({COMMA} any)*)? "]" | "{{" ({pair} ({COMMA} {pair})*)? "}}""#
            );
            self.text.push('\n');
        }
        Ok("any".into())
    }

    fn number(&mut self, number: &Number) -> String {
        let Number {
            range,
            is_integer,
            step,
        } = *number;
        let places =
            step.and_then(|step| (0..=15).find(|&places| step == 1.0 / 10f64.powi(places)));
        if let (Some(step), None) = (step, places) {
            // Only llguidance's own compiler has remainders. It works in doubles and 32 bits.
            const EXACT: f64 = 9e15;
            let (low, high) = (range.low.max(-EXACT), range.high.min(EXACT));
            let is_short = |bound: f64| bound.to_string().len() < 20;
            let is_small = [1.0, 10.0, 100.0]
                .iter()
                .any(|scale| (step * scale).fract() == 0.0 && step * scale < 1e6);
            let low = if is_short(low) {
                low
            } else {
                low.max((low / step).ceil() * step)
            };
            self.needs_check = true;
            if is_small && is_short(low) && is_short(high) && low <= high {
                let kind = if is_integer { "integer" } else { "number" };
                return self.define(
                    'r',
                    format!(
                        "%json {}",
                        json!({"type": kind, "minimum": low, "maximum": high, "multipleOf": step})
                    ),
                );
            }
        }
        let body = if is_integer {
            digits::integer(range.first, range.last)
        } else {
            digits::number(range, places.map(|places| places as usize))
        };
        self.define('T', body)
    }

    fn string(&mut self, text: &Text) -> Result<String, KeywordError> {
        let mut regexes = Vec::from_iter(text.format.as_deref().map(regex));
        for pattern in &text.patterns {
            regexes.extend(self.pattern(pattern)?);
        }
        let body = if regexes.is_empty() {
            format!(r#"/"{CHARACTER}{}"/"#, self.repeat(text.length, 0))
        } else {
            if text.length != Count::default() {
                regexes.push(format!("/{CHARACTER}{}/", self.repeat(text.length, 0)));
            }
            format!(r#""\"" ({}) "\"""#, regexes.join(" & "))
        };
        Ok(self.define('T', body))
    }

    fn pattern(&mut self, pattern: &Pattern) -> Result<Option<String>, KeywordError> {
        if !pattern.is_exact() {
            self.needs_check = true;
            self.document.leave_to_check(self.source, pattern)?;
        }
        Ok(pattern.generated().map(regex))
    }

    /// The repetition for what is left of `count` after `done`.
    fn repeat(&mut self, count: Count, done: usize) -> String {
        let least = count.least.saturating_sub(done);
        self.needs_check |= least.max(count.most.unwrap_or(0)) > MAX_COUNT;
        match count.most.filter(|&most| most <= MAX_COUNT) {
            Some(most) => format!("{{{least},{}}}", most - done),
            None if least == 0 => "*".into(),
            None => format!("{{{},}}", least.min(MAX_COUNT)),
        }
    }

    /// One `item` or more, up to what `count` leaves after `done`.
    fn sequence(&mut self, item: &str, count: Count, done: usize) -> String {
        if count.most == Some(done + 1) {
            return item.into();
        }
        format!("{item} ({COMMA} {item}){}", self.repeat(count, done + 1))
    }

    fn array(&mut self, array: &Array) -> String {
        let mut items = array.rest.map(|rest| {
            let item = self.refer(rest);
            self.sequence(&item, array.count, array.prefix.len())
        });
        for (index, &item) in array.prefix.iter().enumerate().rev() {
            let after = continuation(items, array.count.allows(index + 1), COMMA);
            let body = format!("{} {}", self.refer(item), after.unwrap_or_default());
            items = Some(self.define('r', body));
        }
        let items = continuation(items, array.count.least == 0, "");
        self.define('r', format!(r#""[" {} "]""#, items.unwrap_or_default()))
    }

    fn object(&mut self, object: &Object) -> Result<String, KeywordError> {
        let optional = object
            .properties
            .iter()
            .filter(|property| !property.is_required)
            .count();
        if optional > MAX_OPTIONAL {
            let problem =
                format!("its {optional} optional properties are past the limit of {MAX_OPTIONAL}");
            return Err(self.document.fault(
                self.source,
                problem,
                "group them into smaller objects",
            ));
        }
        let required = object.properties.len() - optional;
        let mut pairs = Vec::new();
        for extra in &object.extras {
            pairs.push(format!(
                "{} {COLON} {}",
                self.key(extra)?,
                self.refer(extra.value)
            ));
        }
        let pair = (!pairs.is_empty()).then(|| self.define('r', pairs.join(" | ")));

        // How many properties there may be besides the required ones. Those listed are counted in the rules.
        let mut count = Count {
            least: object.count.least.saturating_sub(required),
            most: object.count.most.map(|most| most - required),
        };
        let mut top = count.most.unwrap_or(count.least).min(optional);
        if top * object.properties.len() > 10_000 {
            (count, top, self.needs_check) = (Count::default(), 0, true);
        }
        // For each count so far: the rule for one property or more from here on, and whether none may follow.
        let mut from: Vec<_> = (0..=top)
            .map(|done| {
                let pair = pair.as_ref().filter(|_| count.most != Some(done));
                (
                    pair.map(|pair| self.sequence(pair, count, done)),
                    done >= count.least,
                )
            })
            .collect();
        for property in object.properties.iter().rev() {
            let member = format!(
                "{} {COLON} {}",
                literal(&json!(property.name).to_string()),
                self.refer(property.value)
            );
            let step = |done: usize| {
                let has_room = property.is_required || count.most != Some(done);
                let (rest, may_end) = from[if property.is_required {
                    done
                } else {
                    top.min(done + 1)
                }]
                .clone();
                let taken = continuation(rest, may_end, COMMA)
                    .filter(|_| has_room)
                    .map(|after| format!("{member} {after}"));
                let (skipped, may_end) = if property.is_required {
                    (None, false)
                } else {
                    from[done].clone()
                };
                let ways = Vec::from_iter(taken.into_iter().chain(skipped));
                (
                    (!ways.is_empty()).then(|| self.define('r', ways.join(" | "))),
                    may_end,
                )
            };
            from = (0..=top).map(step).collect();
        }
        let (members, may_be_empty) = from.swap_remove(0);
        let members = continuation(members, may_be_empty, "").ok_or_else(|| {
            self.document
                .fault(self.source, "no value can meet it", "correct it there")
        })?;
        Ok(self.define('r', format!(r#""{{" {members} "}}""#)))
    }

    fn key(&mut self, extra: &Extra) -> Result<String, KeywordError> {
        let mut taken: Vec<_> = extra
            .taken_names
            .iter()
            .map(|name| literal(&json!(name).to_string()))
            .collect();
        for pattern in &extra.taken_patterns {
            taken.extend(
                self.pattern(pattern)?
                    .map(|regex| format!(r#""\"" {regex} "\"""#)),
            );
        }
        let key = self.string(&extra.key)?;
        Ok(if taken.is_empty() {
            key
        } else {
            self.define('T', format!("{key} & ~({})", taken.join(" | ")))
        })
    }
}

/// What follows, or `None` at a dead end.
fn continuation(more: Option<String>, may_end: bool, separator: &str) -> Option<String> {
    match (more, may_end) {
        (Some(more), true) => Some(format!("({separator} {more})?")),
        (Some(more), false) => Some(format!("{separator} {more}")),
        (None, may_end) => may_end.then(String::new),
    }
}

fn regex(source: &str) -> String {
    format!("/({})/", source.replace('/', r"\/"))
}

fn literal(text: &str) -> String {
    json!(text).to_string().replace('\x7f', r"\u007f")
}

fn one_line(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(one_line).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, field)| format!("{}: {}", json!(name), one_line(field)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}
