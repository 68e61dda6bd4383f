//! From the regexes of JavaScript and Python to those of the `regex` crate.

pub(super) struct Translation {
    pub(super) whole: String,
    /// The same without look-around, so it matches more.
    #[cfg_attr(not(feature = "json"), expect(dead_code))]
    pub(super) regular: String,
}

pub(super) fn translate(pattern: &str) -> Translation {
    let (mut whole, mut regular) = (String::new(), String::new());
    let (mut class_depth, mut look_depth) = (0usize, 0usize);
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
            '[' if class_depth == 0 && rest.starts_with("[^]") && !rest[3..].contains(']') => 3,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let in_class = class_depth > 0;
        let opens_look = || {
            ["?=", "?!", "?<=", "?<!"]
                .iter()
                .any(|kind| after.starts_with(kind))
        };
        let mut is_looking = look_depth > 0;
        let mut piece = token;
        match token {
            r"\d" => piece = if in_class { "0-9" } else { "[0-9]" },
            r"\w" => {
                piece = if in_class {
                    "0-9A-Z_a-z"
                } else {
                    "[0-9A-Z_a-z]"
                }
            }
            r"\D" => piece = "[^0-9]",
            r"\W" => piece = "[^0-9A-Z_a-z]",
            r"\Z" => piece = r"\z",
            r"\0" => piece = r"\x00",
            r"\b" if in_class => piece = r"\x08",
            r"\/" | r"\<" | r"\>" => piece = &token[1..],
            r"\-" if !in_class => piece = "-",
            r"\." if in_class => piece = ".",
            "[^]" => piece = "(?s:.)",
            "[" if in_class && !after.starts_with([':', '^']) && !whole.ends_with("&&") => {
                piece = r"\["
            }
            "[" => class_depth += 1,
            "]" if in_class => class_depth -= 1,
            "(" if !in_class && (is_looking || opens_look()) => {
                look_depth += 1;
                is_looking = true;
            }
            ")" if !in_class && is_looking => look_depth -= 1,
            _ => {}
        }
        whole += piece;
        if !is_looking {
            regular += piece;
        }
        rest = after;
    }
    Translation { whole, regular }
}
