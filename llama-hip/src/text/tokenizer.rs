//! A model's vocabulary.

use std::sync::Arc;

use llama_hip_schema::json::check_size;

use super::mask::{Mask, is_markup};
use crate::native::{self, Failure, TokenKind};
use crate::{Error, Result, Token};

/// The longest text that is tokenized in one call.
const MAX_TEXT: usize = 64 << 20;
/// Tokenizing takes some 70 times a text's memory. So of a text that is longer than this, and has
/// more bytes for each token of its limit than [`USUAL_TOKEN_BYTES`], the start is tried first.
const SHORT_TEXT: usize = 64 << 10;
const USUAL_TOKEN_BYTES: usize = 8;

pub(crate) struct Tokenizer {
    model: Arc<native::Model>,
    /// Every token's bytes, end to end; token `n` has `bounds[n]..bounds[n + 1]`.
    bytes: Vec<u8>,
    bounds: Vec<usize>,
    kinds: Vec<TokenKind>,
    longest_piece: usize,
    mask: Mask,
    /// The tokens of a line break, if the tokenizer puts a space before each text.
    spaced_line_break: Option<Vec<Token>>,
}

impl Tokenizer {
    pub(crate) fn new(model: &Arc<native::Model>) -> Result<Self, Failure> {
        let (mut bytes, mut bounds, mut kinds) = (Vec::new(), vec![0], Vec::new());
        for token in 0..model.vocabulary_size() as Token {
            kinds.push(model.piece(token, &mut bytes)?);
            bounds.push(bytes.len());
        }
        let pieces = || bounds.windows(2).map(|range| &bytes[range[0]..range[1]]);
        let spellings: Vec<_> = pieces()
            .zip(&kinds)
            .filter(|&(_, &kind)| kind != TokenKind::Text)
            .filter_map(|(piece, &kind)| {
                let spelling = str::from_utf8(piece).ok()?;
                (kind == TokenKind::Control
                    || spelling.chars().count() > 1 && spelling.chars().any(is_markup))
                .then_some(spelling)
            })
            .collect();
        let mut tokenizer = Self {
            model: Arc::clone(model),
            mask: Mask::new(&spellings).map_err(|error| Failure::new(error.to_string()))?,
            longest_piece: pieces().map(<[u8]>::len).max().unwrap_or(0),
            spaced_line_break: None,
            bytes,
            bounds,
            kinds,
        };
        let mut line_break = Vec::new();
        model.tokenize("\n", false, &mut line_break)?;
        if line_break
            .first()
            .is_some_and(|&first| tokenizer.piece(first).starts_with(b" "))
        {
            tokenizer.spaced_line_break = Some(line_break);
        }
        Ok(tokenizer)
    }

    pub(crate) fn len(&self) -> usize {
        self.kinds.len()
    }

    /// Empty for an id outside the vocabulary.
    pub(crate) fn piece(&self, token: Token) -> &[u8] {
        match self.bounds.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    pub(crate) fn kind(&self, token: Token) -> TokenKind {
        self.kinds
            .get(token as usize)
            .copied()
            .unwrap_or(TokenKind::Control)
    }

    pub(crate) fn end_tokens(&self) -> impl Iterator<Item = Token> {
        (0..)
            .zip(&self.kinds)
            .filter(|&(_, &kind)| kind == TokenKind::EndOfGeneration)
            .map(|(token, _)| token)
    }

    pub(crate) fn check(&self, tokens: &[Token]) -> Result<()> {
        match tokens.iter().find(|&&token| token as usize >= self.len()) {
            Some(&token) => Err(Error::UnknownToken {
                token,
                vocabulary_size: self.len(),
            }),
            None => Ok(()),
        }
    }

    /// A bound that takes no tokenizing, for refusing a huge text quickly.
    pub(crate) fn fewest_tokens(&self, bytes: usize) -> usize {
        bytes / self.longest_piece.max(1)
    }

    pub(crate) fn decode(&self, tokens: &[Token]) -> Result<String> {
        self.check(tokens)?;
        let bytes: Vec<u8> = tokens
            .iter()
            .flat_map(|&token| self.piece(token))
            .copied()
            .collect();
        let added_space = self.spaced_line_break.is_some() && bytes.starts_with(b" ");
        Ok(String::from_utf8_lossy(&bytes[added_space.into()..]).into_owned())
    }

    /// Prepares untrusted text for a template, whose result then goes to [`Self::encode_markup`].
    pub(crate) fn mark(&self, text: &str) -> String {
        self.mask.mark(text)
    }

    /// Tokenizes text in which nothing is a control token.
    pub(crate) fn encode_text(&self, text: &str) -> Result<Vec<Token>> {
        check_size("the text", text.len(), MAX_TEXT)?;
        self.encode_markup(&self.mark(text))
    }

    /// Tokenizes text in which unmarked spellings are control tokens.
    pub(crate) fn encode_markup(&self, marked: &str) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        self.append_markup(marked, &mut tokens).map(|()| tokens)
    }

    /// The same, for the text that follows `tokens`.
    pub(crate) fn append_markup(&self, marked: &str, tokens: &mut Vec<Token>) -> Result<()> {
        let (parts, is_start) = (self.mask.cut(marked), tokens.is_empty());
        check_size("the text", parts.iter().map(String::len).sum(), MAX_TEXT)?;
        for (index, part) in parts.iter().enumerate() {
            match index {
                0 if is_start => self.model.tokenize(part, true, tokens),
                _ => self.continue_with(part, true, tokens),
            }
            .map_err(|failure| Error::Tokenizer {
                reason: failure.reason,
            })?;
        }
        Ok(())
    }

    /// As [`Self::encode_text`], but of a text that is far too long it gives only the first tokens,
    /// and more than `limit` of them.
    pub(crate) fn encode_start(&self, text: &str, limit: usize) -> Result<Vec<Token>> {
        let start = self.start_past(limit, text, Self::encode_text)?;
        start.map_or_else(|| self.encode_text(text), Ok)
    }

    /// As [`Self::encode_markup`], but a text that is far past `limit` is refused by its start.
    pub(crate) fn encode_within(&self, marked: &str, limit: usize) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        self.append_within(marked, &mut tokens, limit)?;
        Ok(tokens)
    }

    /// The same, for the text that follows `tokens`.
    pub(crate) fn append_within(
        &self,
        marked: &str,
        tokens: &mut Vec<Token>,
        limit: usize,
    ) -> Result<()> {
        if let Some(start) = self.start_past(limit, marked, Self::encode_markup)? {
            check_length(tokens.len() + start.len(), limit)?;
        }
        self.append_markup(marked, tokens)
    }

    /// More than `limit` of the first tokens of `text`, if a part of it is enough to find them.
    fn start_past(
        &self,
        limit: usize,
        text: &str,
        encode: fn(&Self, &str) -> Result<Vec<Token>>,
    ) -> Result<Option<Vec<Token>>> {
        let mut bytes = limit.saturating_mul(USUAL_TOKEN_BYTES).max(SHORT_TEXT);
        while bytes < text.len() {
            let end = (0..=bytes).rfind(|&at| text.is_char_boundary(at));
            let mut tokens = encode(self, &text[..end.unwrap_or(0)])?;
            // The cut may have broken up a token, or changed how its word is split.
            tokens.truncate(tokens.len().saturating_sub(2 * self.longest_piece));
            if tokens.len() > limit {
                return Ok(Some(tokens));
            }
            bytes *= 2;
        }
        Ok(None)
    }

    /// As [`Self::encode_markup`], for the middle of a text.
    pub(crate) fn encode_continuation(&self, marked: &str) -> Result<Vec<Token>> {
        // Any token will do to show that this is not the start.
        let mut tokens = vec![0];
        self.append_markup(marked, &mut tokens)?;
        Ok(tokens.split_off(1))
    }

    /// Tokenizes the middle of a text, where no space may be put before it.
    pub(crate) fn continue_with(
        &self,
        text: &str,
        control: bool,
        tokens: &mut Vec<Token>,
    ) -> Result<(), Failure> {
        if let Some(line_break) = &self.spaced_line_break {
            let mut padded = Vec::new();
            self.model
                .tokenize(&format!("\n{text}"), control, &mut padded)?;
            if let Some(rest) = padded.strip_prefix(line_break.as_slice()) {
                tokens.extend(rest);
                return Ok(());
            }
        }
        self.model.tokenize(text, control, tokens)
    }

    /// Puts the model's opening token first, if it has one and it is not there.
    pub(crate) fn open(&self, mut tokens: Vec<Token>) -> Vec<Token> {
        if let (Some(opening), _) = self.model.frame()
            && tokens.first() != Some(&opening)
        {
            tokens.insert(0, opening);
        }
        tokens
    }
}

pub(crate) fn check_length(tokens: usize, limit: usize) -> Result<()> {
    if tokens > limit {
        return Err(Error::TooLong {
            tokens,
            limit,
            index: None,
            fix: "shorten the prompt, or set a larger context size",
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ::tests::Synthetic;

    use super::*;
    use crate::Model;

    #[test]
    fn a_text_far_past_its_limit_is_known_by_its_start_and_one_that_fits_is_whole() {
        let kinds = [
            Synthetic::llama(),
            Synthetic::sentencepiece_llama(),
            Synthetic::encoder(),
        ];
        for kind in kinds {
            let model = Model::load(kind.file()).unwrap().local().unwrap();
            let (tokenizer, text) = (model.tokenizer(), "the 显卡 cat <s> ".repeat(20_000));
            let all = tokenizer.encode_text(&text).unwrap();
            let start = tokenizer.encode_start(&text, 100).unwrap();
            assert!((101..all.len() / 4).contains(&start.len()) && all.starts_with(&start));
            assert_eq!(tokenizer.encode_start(&text, all.len()).unwrap(), all);

            let marked = tokenizer.mark(&text);
            let refused = tokenizer.encode_within(&marked, 100).unwrap_err();
            assert!(matches!(refused, Error::TooLong { tokens, .. } if tokens < all.len() / 4));
            assert_eq!(tokenizer.encode_within(&marked, all.len()).unwrap(), all);
        }
    }
}
