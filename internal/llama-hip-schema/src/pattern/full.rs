//! Patterns in a build with a regex engine.

use std::sync::OnceLock;

use fancy_regex::{Expr, Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::dialect::translate;
use super::quoted::quote;
use crate::{Error, Result};

/// llguidance works out text that has no alternative all at once.
const MAX_FORCED: usize = 16 << 10;
/// llama.cpp makes a rule of each repetition.
const MAX_GBNF_SIZE: usize = 1500;
const MAX_NESTING: u32 = 100;

#[derive(Debug)]
pub(crate) struct Pattern {
    source: String,
    generated: Option<String>,
    is_exact: bool,
    suits_gbnf: bool,
    size: usize,
    engine: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let translation = translate(source);
        let mut parser = ParserBuilder::new()
            .crlf(true)
            .nest_limit(MAX_NESTING)
            .build();
        // zod's times have seconds without end.
        let ending = translation
            .regular
            .replace(r"[0-5][0-9](?:\.[0-9]+)", r"[0-5][0-9](?:\.[0-9]{1,9})");
        let hir = parser.parse(&ending).ok();
        match &hir {
            Some(hir) => check_forced(hir)?,
            None => drop(Expr::parse_tree(&translation.whole).map_err(|error| error.to_string())?),
        }
        let quoted = hir.as_ref().and_then(quote);
        let size = hir.as_ref().map_or(source.len(), size);
        Ok(Self {
            is_exact: translation.whole == translation.regular
                && quoted.as_ref().is_some_and(|quoted| quoted.is_exact),
            suits_gbnf: quoted.is_some()
                && size <= MAX_GBNF_SIZE
                && !hir.as_ref().is_some_and(repeats_nothing),
            generated: quoted.map(|quoted| quoted.text),
            size,
            source: translation.whole,
            engine: OnceLock::new(),
        })
    }

    /// A regex for the string's JSON text, between the quotes.
    pub(crate) fn generated(&self) -> Option<&str> {
        self.generated.as_deref()
    }

    /// Whether all that `generated` matches meets the pattern.
    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub(crate) fn suits_gbnf(&self) -> bool {
        self.suits_gbnf
    }

    /// About how many characters and classes it has once its repetitions are written out.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn prepare_check(&self) -> Result<(), String> {
        self.engine().as_ref().map(drop).map_err(Clone::clone)
    }

    /// Text on which the engine gives up does not match.
    pub(crate) fn matches(&self, text: &str) -> bool {
        match self.engine() {
            Ok(engine) => engine.is_match(text).unwrap_or(false),
            // Unless a grammar enforces it, `prepare_check` has refused such a pattern.
            Err(_) => self.is_exact,
        }
    }

    fn engine(&self) -> &Result<Regex, String> {
        self.engine.get_or_init(|| {
            RegexBuilder::new(&self.source)
                .build()
                .map_err(|error| error.to_string())
        })
    }
}

/// Refuses a whole-text regex that costs too much. Its syntax is llguidance's to judge.
pub fn check_regex(pattern: &str) -> Result<()> {
    regex_syntax::parse(pattern)
        .map_or(Ok(()), |hir| check_forced(&hir))
        .map_err(|problem| Error::invalid("the regex", problem, "lower its counts"))
}

fn check_forced(hir: &Hir) -> Result<(), String> {
    if forced(hir, false) > MAX_FORCED {
        return Err(format!(
            "it repeats fixed text past the limit of {MAX_FORCED} bytes"
        ));
    }
    Ok(())
}

fn forced(hir: &Hir, is_repeated: bool) -> usize {
    let parts = hir
        .kind()
        .subs()
        .iter()
        .map(|part| forced(part, is_repeated));
    match hir.kind() {
        HirKind::Literal(literal) if is_repeated => literal.0.len(),
        HirKind::Repetition(repeated) => forced(&repeated.sub, is_repeated || repeated.min > 1)
            .saturating_mul(repeated.min.max(1) as usize),
        HirKind::Alternation(_) => parts.max().unwrap_or(0),
        _ => parts.fold(0, usize::saturating_add),
    }
}

fn size(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => 1 + class.ranges().len() / 16,
        HirKind::Repetition(repeated) => {
            size(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(size).fold(0, usize::saturating_add),
    }
}

/// To llama.cpp, repeating what can be empty is left recursion.
fn repeats_nothing(hir: &Hir) -> bool {
    matches!(hir.kind(), HirKind::Repetition(repeated)
        if repeated.max != Some(1) && repeated.sub.properties().minimum_len() == Some(0))
        || hir.kind().subs().iter().any(repeats_nothing)
}
