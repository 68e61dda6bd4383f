//! Keeps untrusted text from spelling a control token, whatever a template does with it.
//!
//! A mark goes after each character that could open a spelling, such as `<`. It is part of the
//! string, so it survives `tojson`, `split`, `join` and `lower`. After rendering, the marks are
//! removed, and the prompt is cut at those that turn out to lie inside a spelling. The tokenizer
//! sees each side of a cut alone, and a prompt with no cut as one string.

use aho_corasick::{AhoCorasick, BuildError};

/// A noncharacter: Unicode sets these aside for a program's own use.
const MARK: char = '\u{fdd0}';

pub(super) struct Mask {
    spellings: AhoCorasick,
    /// Sorted. Spellings that open with a letter are marked only where they stand whole.
    openers: Vec<char>,
}

impl Mask {
    pub(super) fn new(spellings: &[&str]) -> Result<Self, BuildError> {
        let first_chars = spellings
            .iter()
            .filter_map(|spelling| spelling.chars().next());
        let mut openers: Vec<_> = first_chars.filter(|&first| is_markup(first)).collect();
        openers.sort_unstable();
        openers.dedup();
        Ok(Self {
            spellings: AhoCorasick::new(spellings.iter().filter(|spelling| !spelling.is_empty()))?,
            openers,
        })
    }

    pub(super) fn mark(&self, text: &str) -> String {
        let mut found: Vec<_> = self
            .spellings
            .find_overlapping_iter(text)
            .map(|found| (found.start(), found.len()))
            .collect();
        found.sort_unstable();
        let mut marked = String::with_capacity(text.len());
        for (offset, character) in text.char_indices() {
            // A spelling of one character cannot be cut.
            if character == MARK || found.binary_search(&(offset, character.len_utf8())).is_ok() {
                marked.push(char::REPLACEMENT_CHARACTER);
                continue;
            }
            marked.push(character);
            if self.openers.binary_search(&character).is_ok()
                || found
                    .binary_search_by_key(&offset, |&(start, _)| start)
                    .is_ok()
            {
                marked.push(MARK);
            }
        }
        marked
    }

    /// The text without its marks, in parts such that no spelling that held a mark is whole in one.
    pub(super) fn cut(&self, marked: &str) -> Vec<String> {
        let mut text = String::with_capacity(marked.len());
        let mut marks = Vec::new();
        for part in marked.split(MARK) {
            text.push_str(part);
            marks.push(text.len());
        }
        let mut cuts: Vec<_> = self
            .spellings
            .find_overlapping_iter(&text)
            .filter_map(|found| {
                marks
                    .get(marks.partition_point(|&mark| mark <= found.start()))
                    .copied()
                    .filter(|&mark| mark < found.end())
            })
            .chain([0, text.len()])
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        cuts.windows(2)
            .map(|part| text[part[0]..part[1]].to_owned())
            .collect()
    }
}

/// Added tokens without such a character are words or runs of white space, which users may well write.
pub(super) fn is_markup(character: char) -> bool {
    !character.is_alphanumeric() && !character.is_whitespace() && character != '▁'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SPELLINGS: [&str; 5] = ["<|end|>", "|end|", "<s>", "[结束]", "stop_here"];

    fn text() -> impl Strategy<Value = String> {
        let fragments = ["<", "|", "end", ">", "s", "[", "结束", "]", " ", "a"];
        prop::collection::vec(select([&fragments[..], &SPELLINGS].concat()), 0..12)
            .prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_spelling_survives_and_no_text_is_lost(first in text(), second in text()) {
            let mask = Mask::new(&SPELLINGS).unwrap();
            // As a template might: join two messages, and drop the spaces.
            let parts = mask.cut(&(mask.mark(&first) + &mask.mark(&second)).replace(' ', ""));
            prop_assert_eq!(parts.concat(), (first + &second).replace(' ', ""));
            for spelling in SPELLINGS {
                prop_assert!(parts.iter().all(|part| !part.contains(spelling)), "{spelling} in {parts:?}");
            }
        }
    }

    #[test]
    fn the_templates_own_spellings_and_clean_text_stay_in_one_part() {
        let mask = Mask::new(&SPELLINGS).unwrap();
        let rendered = format!("<s>{}<|end|>", mask.mark("a < b[0] <"));
        assert_eq!(mask.cut(&rendered), ["<s>a < b[0] <<|end|>"]);
    }

    #[test]
    fn the_mark_itself_and_one_character_spellings_are_replaced() {
        let mask = Mask::new(&["\u{f}"]).unwrap();
        assert_eq!(
            mask.cut(&mask.mark("a\u{f}b\u{fdd0}")),
            ["a\u{fffd}b\u{fffd}"]
        );
    }
}
