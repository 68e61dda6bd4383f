//! Patterns in a build without a regex engine: llama.cpp enforces them, or they are refused.

use super::dialect::translate;

#[derive(Debug)]
pub(crate) struct Pattern {
    generated: Option<String>,
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let pattern = translate(source).whole;
        let inner = pattern
            .strip_prefix('^')
            .and_then(|rest| rest.strip_suffix('$'));
        let generated = inner.filter(|inner| is_converted(inner)).map(str::to_owned);
        Ok(Self { generated })
    }

    pub(crate) fn generated(&self) -> Option<&str> {
        self.generated.as_deref()
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.generated.is_some()
    }

    pub(crate) fn suits_gbnf(&self) -> bool {
        self.generated.is_some()
    }

    pub(crate) fn size(&self) -> usize {
        self.generated().map_or(0, str::len)
    }

    pub(crate) fn prepare_check(&self) -> Result<(), String> {
        Err("this build lacks the feature `json`".into())
    }

    /// Only patterns that a grammar enforces get this far.
    pub(crate) fn matches(&self, _text: &str) -> bool {
        true
    }
}

/// Whether llama.cpp's converter knows all of it. Where it does not, it allows any string.
fn is_converted(pattern: &str) -> bool {
    let mut in_class = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let is_known = match character {
            '\\' => characters.next().is_some_and(|escaped| {
                r"xu[]-".contains(escaped) || !in_class && "^$.()|{}*+?".contains(escaped)
            }),
            '[' | ']' => std::mem::replace(&mut in_class, character == '[') == (character == ']'),
            '^' | '$' => in_class,
            '(' => in_class || !rest.starts_with('?') || rest.starts_with("?:"),
            _ => true,
        };
        if !is_known {
            return false;
        }
    }
    true
}
