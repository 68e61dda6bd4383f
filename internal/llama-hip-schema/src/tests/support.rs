use std::sync::LazyLock;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::ApproximateTokEnv;
use llguidance::{Matcher, ParserFactory};
use serde_json::{Map, Value, json};

use crate::answer::for_answer;
use crate::check::Check;
use crate::stack::on_deep_stack;

static FACTORY: LazyLock<ParserFactory> = LazyLock::new(|| {
    let mut factory = ParserFactory::new(
        &ApproximateTokEnv::single_byte_env(),
        Default::default(),
        &[],
    )
    .unwrap();
    factory.quiet();
    factory
});

pub(super) struct Held {
    matcher: Matcher,
    pub(super) check: Option<Check>,
}

impl Held {
    pub(super) fn to(schema: &Value) -> Self {
        let (grammar, check) = for_answer(schema).unwrap();
        let parser = on_deep_stack(|| {
            Ok::<_, crate::Error>(FACTORY.create_parser(TopLevelGrammar::from_lark(grammar)))
        })
        .unwrap();
        Self {
            matcher: Matcher::new(Ok(
                parser.unwrap_or_else(|error| panic!("{schema}: {error}"))
            )),
            check,
        }
    }

    pub(super) fn allows(&self, text: &str) -> bool {
        let mut matcher = self.matcher.clone();
        let is_taken =
            |byte: u8| !matcher.is_stopped() && matcher.consume_token(byte.into()).is_ok();
        text.bytes().all(is_taken) && (matcher.is_stopped() || matcher.is_accepting().unwrap())
    }

    /// Goes on for as long as the grammar lets it, which shows that it ends.
    pub(super) fn longest(&self, rng: &mut tests::Rng) -> String {
        let (mut matcher, mut text) = (self.matcher.clone(), Vec::new());
        while !matcher.is_stopped() {
            let mask = matcher.compute_mask().unwrap();
            let allowed: Vec<_> = (0..0xff)
                .filter(|&byte: &u8| mask.is_allowed(byte.into()))
                .collect();
            if allowed.is_empty() {
                break;
            }
            let byte = *rng.pick(&allowed);
            matcher.consume_token(byte.into()).unwrap();
            text.push(byte);
            assert!(text.len() < 100, "{}", String::from_utf8_lossy(&text));
        }
        String::from_utf8(text).unwrap()
    }
}

pub(super) fn with_field(field: Value) -> Value {
    json!({"type": "object", "properties": {"a": field}, "required": ["a"]})
}

pub(super) fn optional(count: usize) -> Value {
    let properties: Map<_, _> = (0..count)
        .map(|index| (format!("p{index}"), json!({"type": "boolean"})))
        .collect();
    json!({"type": "object", "properties": properties})
}

/// Definitions of which each is made from a reference to the next, down to `null`.
pub(super) fn chain(links: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let mut schema = with_field(next(0));
    schema["$defs"] = (0..links)
        .map(|index| (format!("d{index}"), link(next(index + 1))))
        .collect();
    schema["$defs"][format!("d{links}")] = json!({"type": "null"});
    schema
}
