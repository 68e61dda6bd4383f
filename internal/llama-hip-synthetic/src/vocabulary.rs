use std::collections::HashSet;
use std::ops::Range;

use super::Gguf;
use crate::Rng;

pub(crate) const END_OF_TURN: &str = "<|im_end|>";
const CONTROL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", END_OF_TURN];
const USER_DEFINED_TOKENS: [&str; 6] = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "</tool_response>",
];
const WORDS: [&str; 18] = [
    "the",
    "and",
    "of",
    "to",
    "in",
    "is",
    "you",
    "what",
    "cat",
    "dog",
    "hello",
    "world",
    "user",
    "system",
    "assistant",
    "name",
    "true",
    "false",
];

/// GGUF's token types.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Byte = 6,
}

#[derive(Debug, Default)]
pub struct Vocabulary {
    pub tokens: Vec<String>,
    /// Each joins a token and one more character.
    pub merges: Vec<(String, char)>,
    /// The tokens that are markup and not text.
    pub special: Range<usize>,
    kinds: Vec<Kind>,
    known: HashSet<String>,
}

impl Vocabulary {
    /// Every byte, a few words, random pieces up to `size` tokens, and ChatML's tokens last.
    pub fn byte_level(size: usize, more_words: &[&str]) -> Self {
        let mut this = Self::default();
        this.add(Kind::Normal, byte_alphabet());
        this.add_words(&["", "Ġ"], &WORDS);
        this.add_words(&[""], more_words);
        this.add_random_pieces(
            size.saturating_sub(CONTROL_TOKENS.len() + USER_DEFINED_TOKENS.len()),
        );
        this.add_chat_tokens(this.tokens.len());
        this
    }

    pub fn sentencepiece() -> Self {
        let mut this = Self::default();
        this.add(Kind::Unknown, ["<unk>"]);
        this.add(Kind::Control, ["<s>", "</s>"]);
        this.add_chat_tokens(0);
        this.add(
            Kind::Byte,
            (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>")),
        );
        this.add(Kind::Normal, ('!'..='~').chain(['▁']));
        this.add_words(&["▁"], &WORDS);
        this
    }

    /// In GGUF's spelling, where `▁` starts a word and nothing marks a continuation.
    pub fn wordpiece() -> Self {
        let mut this = Self::default();
        this.add(
            Kind::Control,
            ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        );
        this.special = 0..this.tokens.len();
        this.add(Kind::Normal, ('a'..='z').chain('0'..='9'));
        this.add(Kind::Normal, ('!'..='~').map(|letter| format!("▁{letter}")));
        this.add(Kind::Normal, WORDS.map(|word| format!("▁{word}")));
        this
    }

    pub fn id(&self, token: &str) -> u32 {
        self.tokens
            .iter()
            .position(|known| known == token)
            .expect("a known token") as u32
    }

    pub fn is_user_defined(&self, id: usize) -> bool {
        self.kinds[id] == Kind::UserDefined
    }

    /// The control tokens and the user-defined ones.
    pub(crate) fn markers(&self) -> Vec<String> {
        (self.tokens.iter().zip(&self.kinds))
            .filter(|(_, kind)| matches!(kind, Kind::Control | Kind::UserDefined))
            .map(|(token, _)| token.clone())
            .collect()
    }

    pub(crate) fn add_control_tokens(&mut self, spellings: &[String]) {
        for spelling in spellings {
            self.add_once(Kind::Control, spelling);
        }
    }

    /// Makes `word` one token wherever a prompt has it, and gives its id.
    pub(crate) fn add_cue(&mut self, word: &str) -> usize {
        let id = self.add_once(Kind::UserDefined, word);
        assert!(self.kinds[id] != Kind::Normal, "{word:?} is a common word");
        id
    }

    pub(crate) fn has_piece(&self, bytes: &[u8]) -> bool {
        self.known.contains(&spell(bytes))
    }

    /// Gives the id of a byte-level token. No merge leads to a new one.
    pub(crate) fn add_piece(&mut self, bytes: &[u8]) -> usize {
        self.add_once(Kind::Normal, &spell(bytes))
    }

    fn add_once(&mut self, kind: Kind, token: &str) -> usize {
        if !self.known.contains(token) {
            self.add(kind, [token]);
        }
        self.id(token) as usize
    }

    pub fn describe(&self, gguf: &mut Gguf) {
        let mut set =
            |key: &str, value| gguf.metadata.insert(format!("tokenizer.ggml.{key}"), value);
        set("tokens", self.tokens.clone().into());
        set(
            "token_type",
            self.kinds
                .iter()
                .map(|&kind| kind as i32)
                .collect::<Vec<_>>()
                .into(),
        );
        let special: &[_] = if self.tokens[0] == "[PAD]" {
            set("model", "bert".into());
            set("token_type_count", 2u32.into());
            &[
                ("padding", "[PAD]"),
                ("unknown", "[UNK]"),
                ("bos", "[CLS]"),
                ("seperator", "[SEP]"),
                ("mask", "[MASK]"),
            ]
        } else if self.tokens[0] == "<unk>" {
            set("model", "llama".into());
            set(
                "scores",
                (0..self.tokens.len())
                    .map(|id| -(id as f32))
                    .collect::<Vec<_>>()
                    .into(),
            );
            set("add_bos_token", true.into());
            &[("unknown", "<unk>"), ("bos", "<s>"), ("eos", "</s>")]
        } else {
            set("model", "gpt2".into());
            set("pre", "qwen2".into());
            set(
                "merges",
                self.merges
                    .iter()
                    .map(|(left, right)| format!("{left} {right}"))
                    .collect::<Vec<_>>()
                    .into(),
            );
            set("add_bos_token", false.into());
            &[("bos", "<|endoftext|>"), ("eos", END_OF_TURN)]
        };
        for (role, token) in special {
            set(&format!("{role}_token_id"), self.id(token).into());
        }
    }

    fn add(&mut self, kind: Kind, tokens: impl IntoIterator<Item: ToString>) {
        for token in tokens.into_iter().map(|token| token.to_string()) {
            self.known.insert(token.clone());
            self.tokens.push(token);
            self.kinds.push(kind);
        }
    }

    fn add_chat_tokens(&mut self, first_special: usize) {
        self.add(Kind::Control, CONTROL_TOKENS);
        self.add(Kind::UserDefined, USER_DEFINED_TOKENS);
        self.special = first_special..self.tokens.len();
    }

    fn add_merge(&mut self, left: &str, right: char) -> Option<String> {
        let token = Some(format!("{left}{right}")).filter(|token| !self.known.contains(token))?;
        self.merges.push((left.to_owned(), right));
        self.add(Kind::Normal, [&token]);
        Some(token)
    }

    fn add_words(&mut self, prefixes: &[&str], words: &[&str]) {
        for word in prefixes
            .iter()
            .flat_map(|prefix| words.iter().map(move |word| format!("{prefix}{word}")))
        {
            for (at, letter) in word.char_indices().skip(1) {
                self.add_merge(&word[..at], letter);
            }
        }
    }

    /// Mostly letters, with enough digits and punctuation to give a grammar work to do.
    fn add_random_pieces(&mut self, size: usize) {
        let rare = ('A'..='Z').chain('0'..='9').chain(".,:\"{}[]()-_Ġ".chars());
        let endings: Vec<char> = ('a'..='z').cycle().take(26 * 8).chain(rare).collect();
        let mut stems: Vec<String> = ["Ġ"; 100].map(String::from).into();
        stems.extend(endings.iter().map(char::to_string));
        let mut rng = Rng::new(0);
        while self.tokens.len() < size {
            let piece = self.add_merge(stems[rng.below(stems.len())].as_str(), *rng.pick(&endings));
            stems.extend(piece.filter(|piece| piece.len() < 12));
        }
    }
}

fn spell(bytes: &[u8]) -> String {
    let alphabet = Vec::from_iter(byte_alphabet());
    (bytes.iter().map(|&byte| alphabet[usize::from(byte)])).collect()
}

/// Byte-level BPE spells each byte as a printable character, in the order of the bytes.
fn byte_alphabet() -> impl Iterator<Item = char> {
    let mut stand_ins = '\u{100}'..;
    (0..=u8::MAX).map(move |byte| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff => char::from(byte),
        _ => stand_ins.next().expect("an endless range"),
    })
}
