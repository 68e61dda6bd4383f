//! The mask's mark, as a template's `tojson(ensure_ascii=True)` writes it.

const ESCAPED: &str = r"\ufdd0";
const MARK: &str = "\u{fdd0}";

/// Breaks up what only looks like an escaped mark, in text that is on its way to a template.
pub(crate) fn protect(marked: &str) -> String {
    marked.replace(ESCAPED, &ESCAPED.replace('\\', &format!("\\{MARK}")))
}

/// Makes marks again of those that the template escaped.
pub(crate) fn unescape(rendered: &str) -> String {
    rendered.replace(ESCAPED, MARK)
}
