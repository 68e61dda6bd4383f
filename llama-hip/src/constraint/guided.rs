//! Sampling under llguidance, which computes a mask of all allowed tokens in microseconds.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};

use crate::native::TokenKind;
use crate::sample::Sampler;
use crate::text::Tokenizer;
use crate::{Error, Result, Token};

/// A model's vocabulary as llguidance indexes it, built on first use.
pub(super) struct Guidance {
    tokenizer: Arc<Tokenizer>,
    factory: OnceLock<Result<ParserFactory, String>>,
}

impl Guidance {
    pub(super) fn new(tokenizer: &Arc<Tokenizer>) -> Self {
        Self {
            tokenizer: Arc::clone(tokenizer),
            factory: OnceLock::new(),
        }
    }

    pub(super) fn start(&self, grammar: TopLevelGrammar) -> Result<Guided> {
        let parser = self.factory()?.create_parser(grammar).map_err(failed)?;
        Ok(Guided {
            matcher: Matcher::new(Ok(parser)),
            next_mask: None,
        })
    }

    fn factory(&self) -> Result<&ParserFactory> {
        let build = || {
            let vocabulary: TokEnv =
                Arc::new(Vocabulary::new(&self.tokenizer).ok_or("the model has no end token")?);
            let mut factory =
                ParserFactory::new_simple(&vocabulary).map_err(|error| error.to_string())?;
            factory.quiet().limits_mut().verbose_errors = false;
            Ok(factory)
        };
        // llguidance asserts its assumptions about a vocabulary, which comes from the user's file.
        let guarded = || {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(build))
                .unwrap_or_else(|_| Err("the model's vocabulary cannot be indexed".into()))
        };
        self.factory.get_or_init(guarded).as_ref().map_err(failed)
    }
}

struct Vocabulary {
    tokenizer: Arc<Tokenizer>,
    trie: TokTrie,
}

impl Vocabulary {
    fn new(tokenizer: &Arc<Tokenizer>) -> Option<Self> {
        let words: Vec<_> = (0..tokenizer.len() as Token)
            .map(|token| match tokenizer.kind(token) {
                TokenKind::Text | TokenKind::Added => tokenizer.piece(token).to_vec(),
                TokenKind::Control | TokenKind::EndOfGeneration => {
                    [&[TokTrie::SPECIAL_TOKEN_MARKER], tokenizer.piece(token)].concat()
                }
            })
            .collect();
        let ends: Vec<_> = tokenizer.end_tokens().collect();
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, *ends.first()?), &words)
            .with_eos_tokens(&ends);
        Some(Self {
            tokenizer: Arc::clone(tokenizer),
            trie,
        })
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    /// Forced text should get the tokens that the model is used to, if they spell exactly that text.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        let mut tokens = Vec::new();
        let is_exact = str::from_utf8(bytes).is_ok_and(|text| {
            self.tokenizer
                .continue_with(text, false, &mut tokens)
                .is_ok()
        }) && tokens
            .iter()
            .flat_map(|&token| self.trie.token(token))
            .eq(bytes);
        if is_exact {
            tokens
        } else {
            self.trie.greedy_tokenize(bytes)
        }
    }
}

pub(crate) struct Guided {
    matcher: Matcher,
    next_mask: Option<Result<SimpleVob>>,
}

impl Guided {
    fn mask(&mut self) -> Result<SimpleVob> {
        self.next_mask
            .take()
            .unwrap_or_else(|| self.matcher.compute_mask_or_eos().map_err(failed))
    }

    pub(super) fn look_ahead(&mut self) {
        self.next_mask = Some(self.mask());
    }

    pub(super) fn pick(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<Token> {
        for (group, &allowed) in logits
            .chunks_mut(u32::BITS as usize)
            .zip(self.mask()?.as_slice())
        {
            rule_out(group, allowed);
        }
        let token = sampler.pick(logits).ok_or_else(Error::dead_end)?;
        if !self.matcher.is_stopped() {
            self.matcher.consume_token(token).map_err(failed)?;
        }
        Ok(token)
    }

    pub(super) fn try_accept(&mut self, token: Token) -> Result<bool> {
        let is_allowed = !self.matcher.is_stopped() && self.mask()?.is_allowed(token);
        if is_allowed {
            self.matcher.consume_token(token).map_err(failed)?;
        }
        Ok(is_allowed)
    }

    pub(super) fn take_forced(&mut self, limit: usize) -> Result<Vec<Token>> {
        if limit == 0 || self.matcher.is_stopped() {
            return Ok(Vec::new());
        }
        let mut forced = self.matcher.compute_ff_tokens();
        forced.truncate(limit);
        // This also brings up any error that `compute_ff_tokens` kept to itself.
        self.matcher.consume_tokens(&forced).map_err(failed)?;
        Ok(forced)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.matcher.is_stopped() && self.matcher.stop_reason().is_ok()
    }
}

/// A mask is nearly all zeros or, inside a string, nearly all ones.
fn rule_out(logits: &mut [f32], allowed: u32) {
    if allowed == 0 {
        return logits.fill(f32::NEG_INFINITY);
    }
    let mut banned = !allowed;
    while let Some(logit) = logits.get_mut(banned.trailing_zeros() as usize) {
        *logit = f32::NEG_INFINITY;
        banned &= banned - 1;
    }
}

fn failed(error: impl Display) -> Error {
    Error::Constraint {
        reason: format!("{error:#}"),
    }
}
