//! The pieces that names are made of.

/// Safe as one segment of a URL or a path.
pub(super) fn is_word(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=128).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_allowed)
}

/// A label, or the path of a file in a repository. It is only ever compared.
pub(super) fn is_tag(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c == ':' || c.is_control())
}
