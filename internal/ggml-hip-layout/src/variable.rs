//! The values of environment variables, as people type them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Without the spaces, quotes and byte-order mark that `set` in cmd.exe, Notepad and pasting leave.
/// Quotes stay if the value has more of them inside, as a list of quoted words does.
pub fn unquote(value: &str) -> &str {
    let value = value.trim_start_matches('\u{feff}').trim();
    // A lone apostrophe may belong to a name.
    let (quote, inner) = match value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
    {
        Some(inner) => ('\'', inner),
        None => ('"', value.trim_matches('"')),
    };
    if inner.contains(quote) {
        value
    } else {
        inner.trim()
    }
}

/// The folder that a value names, with `~` for `home`. `None` if the value is blank.
pub fn folder(value: &OsStr, home: Option<&Path>) -> Option<PathBuf> {
    let path = Path::new(value.to_str().map_or(value, |text| unquote(text).as_ref()));
    match (path.strip_prefix("~"), home) {
        _ if path.as_os_str().is_empty() => None,
        (Ok(rest), Some(home)) => Some(home.join(rest).components().collect()),
        _ => Some(path.components().collect()),
    }
}

#[test]
fn only_the_quotes_around_a_whole_value_are_dropped() {
    for typed in ["a b", "\u{feff} a b\r\n", "\"a b\" ", "' a b'", "a b\""] {
        assert_eq!(unquote(typed), "a b", "{typed}");
    }
    for kept in ["\"a\" \"b\"", "'a' 'b'", "-DA=\"b\"", "/home/james'"] {
        assert_eq!(unquote(kept), kept);
    }
}
