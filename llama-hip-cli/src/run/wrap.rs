//! Breaks a stream of text into lines between its words.

use unicode_width::UnicodeWidthChar;

const TAB_COLUMNS: usize = 8;

/// It holds back only the word that is being written. Fenced code keeps its lines, for copying.
#[derive(Default)]
pub struct Wrapper {
    /// With none, text passes as it is.
    width: Option<usize>,
    column: usize,
    spaces: String,
    word: String,
    word_columns: usize,
    has_words: bool,
    is_in_code: bool,
}

impl Wrapper {
    pub fn new(width: Option<usize>) -> Self {
        Self {
            width,
            ..Self::default()
        }
    }

    /// What can be printed now.
    pub fn push(&mut self, text: &str) -> String {
        let Some(width) = self.width else {
            return text.into();
        };
        let mut out = String::new();
        for character in text.chars() {
            match (character, character.width()) {
                ('\n', _) => {
                    out += &(self.finish() + "\n");
                    self.spaces.clear();
                    (self.column, self.has_words) = (0, false);
                }
                (' ' | '\t', _) => {
                    out += &self.finish();
                    self.spaces.push(character);
                }
                // A model's text must not drive the terminal.
                (_, None) => {}
                (_, Some(columns)) => {
                    // Chinese has no spaces, and may break before any character.
                    if columns > 1 || self.word_columns + columns > width {
                        out += &self.finish();
                    }
                    self.word.push(character);
                    self.word_columns += columns;
                }
            }
        }
        out
    }

    /// The word that was held back.
    pub fn finish(&mut self) -> String {
        let Some(width) = self.width.filter(|_| !self.word.is_empty()) else {
            return String::new();
        };
        if !std::mem::replace(&mut self.has_words, true) && self.word.starts_with("```") {
            self.is_in_code = !self.is_in_code;
        }
        let after_space = |column: usize, space| match space {
            '\t' => (column + 1).next_multiple_of(TAB_COLUMNS),
            _ => column + 1,
        };
        let mut out = std::mem::take(&mut self.spaces);
        self.column = out.chars().fold(self.column, after_space);
        if self.column + self.word_columns > width && !self.is_in_code {
            (out, self.column) = ("\n".into(), 0);
        }
        self.column += std::mem::take(&mut self.word_columns);
        out + &std::mem::take(&mut self.word)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use unicode_width::UnicodeWidthStr;

    use super::Wrapper;

    fn wrapped(pieces: &[impl AsRef<str>], width: usize) -> String {
        let mut wrapper = Wrapper::new(Some(width));
        String::from_iter(pieces.iter().map(|it| wrapper.push(it.as_ref()))) + &wrapper.finish()
    }

    #[test]
    fn words_stay_whole_and_code_keeps_its_lines() {
        assert_eq!(
            wrapped(&["one tw", "o three\n  four"], 9),
            "one two\nthree\n  four"
        );
        assert_eq!(
            wrapped(&["```\nlet a = 1;\n```\nab cd ef"], 5),
            "```\nlet a = 1;\n```\nab cd\nef"
        );
        assert_eq!(wrapped(&["你好世界\x1b[2J"], 6), "你好世\n界[2J");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_line_is_too_long_and_only_spaces_change(
            pieces in prop::collection::vec("[a-c猫 \n]{0,9}", 0..20),
            width in 2..20usize,
        ) {
            let text = wrapped(&pieces, width);
            prop_assert!(text.lines().all(|line| line.width() <= width));
            prop_assert_eq!(&text, &wrapped(&[pieces.concat()], width));
            prop_assert_eq!(text.replace([' ', '\n'], ""), pieces.concat().replace([' ', '\n'], ""));
        }
    }
}
