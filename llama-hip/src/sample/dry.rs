//! DRY ("don't repeat yourself"): a penalty on each token that would extend a repeated sequence.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text::Tokenizer;
use crate::{Error, Result, Token};

const MAX_WINDOW: usize = 1 << 16;
const MAX_BREAKERS: usize = 64;
const MAX_BREAKER_BYTES: usize = 40;
const BREAKERS: [&str; 4] = ["\n", ":", "\"", "*"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DrySettings {
    pub(crate) dry_multiplier: Option<f32>,
    pub(crate) dry_base: Option<f32>,
    pub(crate) dry_allowed_length: Option<usize>,
    pub(crate) dry_window: Option<usize>,
    pub(crate) dry_breakers: Option<Vec<String>>,
}

impl DrySettings {
    /// These, and `base` where they say nothing.
    #[cfg(feature = "worker")]
    pub(crate) fn or(self, base: Self) -> Self {
        Self {
            dry_multiplier: self.dry_multiplier.or(base.dry_multiplier),
            dry_base: self.dry_base.or(base.dry_base),
            dry_allowed_length: self.dry_allowed_length.or(base.dry_allowed_length),
            dry_window: self.dry_window.or(base.dry_window),
            dry_breakers: self.dry_breakers.or(base.dry_breakers),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let multiplier = self.dry_multiplier.unwrap_or(0.0);
        Error::check_range("dry_multiplier", multiplier, 0.0..=100.0)?;
        Error::check_range("dry_base", self.dry_base.unwrap_or(1.0), 1.0..=100.0)?;
        Error::check_range("dry_window", self.dry_window.unwrap_or(0), 0..=MAX_WINDOW)?;
        let breakers = self.dry_breakers.as_deref().unwrap_or_default();
        Error::check_range(
            "the number of DRY's breakers",
            breakers.len(),
            0..=MAX_BREAKERS,
        )?;
        breakers.iter().try_for_each(|text| {
            Error::check_range("the length of a breaker", text.len(), 1..=MAX_BREAKER_BYTES)
        })
    }
}

pub(crate) struct Dry {
    multiplier: f32,
    base: f32,
    allowed_length: usize,
    window: usize,
    breakers: Breakers,
    /// The newest first.
    recent: VecDeque<Token>,
    /// The tokens since the end of the last breaker.
    unbroken: usize,
}

struct Breakers {
    tokenizer: Arc<Tokenizer>,
    texts: Vec<Vec<u8>>,
    /// Each way to spell one in several tokens: how the first ends, and the others, the newest first.
    splits: Vec<(Vec<u8>, Vec<Token>)>,
}

impl Breakers {
    fn new(texts: &[String], tokenizer: &Arc<Tokenizer>) -> Result<Self> {
        let mut splits = Vec::new();
        for text in texts {
            for (at, _) in text.char_indices().skip(1) {
                let mut rest = tokenizer.encode_text(&text[at..])?;
                rest.reverse();
                splits.push((text.as_bytes()[..at].to_vec(), rest));
            }
        }
        Ok(Self {
            tokenizer: Arc::clone(tokenizer),
            texts: texts.iter().map(|text| text.as_bytes().into()).collect(),
            splits,
        })
    }

    fn is_in(&self, token: Token) -> bool {
        let piece = self.tokenizer.piece(token);
        (self.texts.iter()).any(|text| piece.windows(text.len()).any(|part| part == text))
    }

    /// Whether one ends with the newest of these tokens, which comes first.
    fn end(&self, recent: &[Token]) -> bool {
        let is_split = |(start, rest): &(Vec<u8>, Vec<Token>)| {
            let first = recent.strip_prefix(&rest[..]).and_then(<[_]>::first);
            first.is_some_and(|&token| self.tokenizer.piece(token).ends_with(start))
        };
        self.is_in(recent[0]) || self.splits.iter().any(is_split)
    }
}

impl Dry {
    /// `None` if it is off.
    pub(crate) fn new(
        settings: &DrySettings,
        tokenizer: &Arc<Tokenizer>,
        prompt: &[Token],
    ) -> Result<Option<Self>> {
        let window = settings.dry_window.unwrap_or(64);
        let Some(multiplier) = (settings.dry_multiplier).filter(|&it| it > 0.0 && window > 0)
        else {
            return Ok(None);
        };
        let usual = BREAKERS.map(String::from);
        let mut dry = Self {
            multiplier,
            base: settings.dry_base.unwrap_or(1.75),
            allowed_length: settings.dry_allowed_length.unwrap_or(2),
            window,
            breakers: Breakers::new(
                settings.dry_breakers.as_deref().unwrap_or(&usual),
                tokenizer,
            )?,
            recent: VecDeque::new(),
            unbroken: 0,
        };
        (prompt[prompt.len().saturating_sub(window)..].iter()).for_each(|&token| dry.accept(token));
        Ok(Some(dry))
    }

    pub(crate) fn accept(&mut self, token: Token) {
        self.recent.push_front(token);
        self.recent.truncate(self.window);
        let newest = Vec::from_iter(self.recent.iter().copied().take(MAX_BREAKER_BYTES + 1));
        self.unbroken = if self.breakers.end(&newest) {
            0
        } else {
            self.unbroken + 1
        };
    }

    pub(crate) fn apply(&mut self, logits: &mut [f32]) {
        if self.unbroken < self.allowed_length || self.recent.len() <= self.allowed_length {
            return;
        }
        let recent = self.recent.make_contiguous();
        let mut longest = HashMap::<Token, usize>::new();
        // The text's end also ended `back` tokens ago, and the token after that would repeat again.
        for (back, length) in prefix_lengths(recent).into_iter().enumerate().skip(1) {
            let length = length.min(self.unbroken);
            if length >= self.allowed_length {
                let known = longest.entry(recent[back - 1]).or_default();
                *known = length.max(*known);
            }
        }
        for (token, length) in longest {
            if let Some(logit) = logits
                .get_mut(token as usize)
                .filter(|_| !self.breakers.is_in(token))
            {
                let growth = self.base.powi((length - self.allowed_length) as i32);
                *logit -= (self.multiplier * growth).min(f32::MAX);
            }
        }
    }
}

/// For each place but the first, how much of the start of `text` comes again there. This is the Z algorithm.
fn prefix_lengths(text: &[Token]) -> Vec<usize> {
    let (mut lengths, mut furthest) = (vec![0; text.len()], 0..0);
    for at in 1..text.len() {
        let known = match furthest.contains(&at) {
            true => lengths[at - furthest.start].min(furthest.end - at),
            false => 0,
        };
        let pairs = text[known..].iter().zip(&text[at + known..]);
        lengths[at] = known + pairs.take_while(|(a, b)| a == b).count();
        if at + lengths[at] > furthest.end {
            furthest = at..at + lengths[at];
        }
    }
    lengths
}
