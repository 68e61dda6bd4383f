//! Turns a regex over a string's characters into one over its JSON text, without the quotes.
//!
//! The result keeps to the syntax that both the `regex` crate and llama.cpp read.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

const MAX_BYTES: usize = 256 << 10;

pub(super) struct Quoted {
    pub(super) text: String,
    /// Whether no assertion was left out.
    pub(super) is_exact: bool,
}

/// A pattern may match anywhere, so an end that has no anchor takes any text.
pub(super) fn quote(pattern: &Hir) -> Option<Quoted> {
    let mut quoted = Quoted {
        text: String::new(),
        is_exact: true,
    };
    quoted.write(pattern, true, true);
    (quoted.text.len() <= MAX_BYTES).then_some(quoted)
}

impl Quoted {
    fn write(&mut self, hir: &Hir, is_first: bool, is_last: bool) {
        if self.text.len() > MAX_BYTES {
            return;
        }
        match hir.kind() {
            HirKind::Capture(group) => self.write(&group.sub, is_first, is_last),
            HirKind::Concat(parts) => {
                for (index, part) in parts.iter().enumerate() {
                    self.write(
                        part,
                        is_first && index == 0,
                        is_last && index + 1 == parts.len(),
                    );
                }
            }
            HirKind::Alternation(branches) => {
                for (index, branch) in branches.iter().enumerate() {
                    self.text.push(if index == 0 { '(' } else { '|' });
                    self.write(branch, is_first, is_last);
                }
                self.text.push(')');
            }
            HirKind::Look(Look::Start) if is_first => self.pad(is_last),
            HirKind::Look(Look::End) if is_last => self.pad(is_first),
            leaf => {
                self.pad(is_first);
                self.write_leaf(leaf);
                self.pad(is_last);
            }
        }
    }

    fn write_leaf(&mut self, leaf: &HirKind) {
        match leaf {
            HirKind::Literal(literal) => {
                for character in String::from_utf8_lossy(&literal.0).chars() {
                    self.write_class(&class_of(&[(character, character)]));
                }
            }
            HirKind::Class(Class::Unicode(class)) => self.write_class(class),
            HirKind::Repetition(repeated) => {
                self.text.push('(');
                self.write(&repeated.sub, false, false);
                let most = repeated.max.map_or(String::new(), |most| most.to_string());
                self.text += &format!("){{{},{most}}}", repeated.min);
            }
            HirKind::Empty => {}
            _ => self.is_exact = false,
        }
    }

    fn pad(&mut self, is_open: bool) {
        if is_open {
            self.write_class(&class_of(&[('\0', char::MAX)]));
            self.text.push('*');
        }
    }

    fn write_class(&mut self, class: &ClassUnicode) {
        let special = class_of(&[('\0', '\x1f'), ('"', '"'), ('\\', '\\'), ('\x7f', '\x7f')]);
        let (mut plain, mut escaped) = (class.clone(), class.clone());
        plain.difference(&special);
        escaped.intersect(&special);
        let mut escaped = escaped
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .peekable();
        let first = escaped.peek().copied();
        let letters: String = escaped.filter_map(escape_letter).collect();
        let ranges = plain
            .iter()
            .map(|range| match (range.start(), range.end()) {
                (start, end) if start == end => spelled(start),
                (start, end) => format!("{}-{}", spelled(start), spelled(end)),
            });
        self.text += &match (ranges.collect::<String>().as_str(), letters.as_str()) {
            ("", "") => format!(r"[\\]u{:04x}", first.map_or(0, u32::from)),
            (ranges, "") => format!("[{ranges}]"),
            ("", letters) => format!(r"[\\][{letters}]"),
            (ranges, letters) => format!(r"([{ranges}]|[\\][{letters}])"),
        };
    }
}

fn class_of(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(
        ranges
            .iter()
            .map(|&(start, end)| ClassUnicodeRange::new(start, end)),
    )
}

fn escape_letter(character: char) -> Option<&'static str> {
    Some(match character {
        '"' => r"\x22",
        '\\' => r"\\",
        '\n' => "n",
        '\r' => "r",
        '\t' => "t",
        _ => return None,
    })
}

fn spelled(character: char) -> String {
    match u32::from(character) {
        _ if character.is_ascii_alphanumeric() => character.into(),
        code @ ..=0xff => format!(r"\x{code:02x}"),
        code => format!(r"\U{code:08x}"),
    }
}
