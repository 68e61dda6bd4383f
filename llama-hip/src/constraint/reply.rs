//! A constraint within a chat's reply, which may first have a header or reasoning, or be a tool call.

use std::collections::VecDeque;
use std::sync::Arc;

use super::gbnf;
use super::matcher::Matcher;
use crate::native::{Grammar, TokenKind};
use crate::sample::Sampler;
use crate::text::Tokenizer;
use crate::{Error, Result, Token};

/// Whose text some tokens are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplySection {
    /// The chat format's, which its parser reads.
    Format,
    /// The constrained answer's.
    Answer,
    /// They open both an answer and a call. The next other part takes them.
    Undecided,
}

/// A point from which the reply can go several ways. A way is dropped at the first token that leaves it.
#[derive(Default)]
pub(crate) struct Fork {
    /// Comes first on every way.
    pub(crate) lead: VecDeque<Token>,
    pub(crate) to_reasoning: Option<VecDeque<Token>>,
    pub(crate) to_answer: Option<VecDeque<Token>>,
    pub(crate) call: Option<Call>,
}

pub(crate) struct Call {
    grammar: Grammar,
    /// The bytes that it may start with, if its grammar would take any text first.
    first_bytes: Option<&'static [u8]>,
    has_begun: bool,
}

impl Call {
    pub(crate) fn after_marker(grammar: Grammar) -> Self {
        Self {
            grammar,
            first_bytes: None,
            has_begun: false,
        }
    }

    pub(crate) fn bare_json(grammar: Grammar) -> Self {
        Self {
            first_bytes: Some(b"{["),
            ..Self::after_marker(grammar)
        }
    }

    fn takes(&mut self, token: Token, tokenizer: &Tokenizer) -> Result<bool> {
        let opens = |first: &u8| self.first_bytes.is_none_or(|bytes| bytes.contains(first));
        let may = self.has_begun
            || tokenizer.kind(token) != TokenKind::EndOfGeneration
                && tokenizer
                    .piece(token)
                    .trim_ascii()
                    .first()
                    .is_some_and(opens);
        let taken = may && self.grammar.try_accept(token).map_err(Error::constraint)?;
        self.has_begun |= taken;
        Ok(taken)
    }
}

/// How reasoning ends, and what may follow it.
pub(crate) struct Reasoning {
    pub(crate) end: String,
    pub(crate) then: Fork,
}

enum Phase {
    Fork(Fork),
    /// With its last bytes.
    Reasoning(Vec<u8>),
    Call(Grammar),
    Answer,
}

pub(crate) struct ReplyConstraint {
    tokenizer: Arc<Tokenizer>,
    end_tokens: Vec<Token>,
    answer: Matcher,
    reasoning: Option<Reasoning>,
    phase: Phase,
}

impl ReplyConstraint {
    /// A completion's whole text is its answer.
    pub(crate) fn bare(tokenizer: &Arc<Tokenizer>, answer: Matcher) -> Self {
        Self {
            tokenizer: Arc::clone(tokenizer),
            end_tokens: Vec::new(),
            answer,
            reasoning: None,
            phase: Phase::Answer,
        }
    }

    pub(crate) fn starting_at(mut self, fork: Fork, reasoning: Option<Reasoning>) -> Self {
        if reasoning.is_some() {
            self.end_tokens = self.tokenizer.end_tokens().collect();
        }
        self.reasoning = reasoning;
        self.phase = settled(fork);
        self
    }

    /// The answer's own matcher, once nothing else can come.
    pub(crate) fn answer(&mut self) -> Option<&mut Matcher> {
        matches!(self.phase, Phase::Answer).then_some(&mut self.answer)
    }

    pub(crate) fn pick(
        &mut self,
        logits: &mut [f32],
        sampler: &mut Sampler,
    ) -> Result<(Token, ReplySection)> {
        match &mut self.phase {
            Phase::Answer => Ok((self.answer.pick(logits, sampler)?, ReplySection::Answer)),
            Phase::Call(grammar) => {
                Ok((gbnf::pick(grammar, logits, sampler)?, ReplySection::Format))
            }
            Phase::Reasoning(tail) => {
                let tail = std::mem::take(tail);
                Ok((self.reason(tail, logits, sampler)?, ReplySection::Format))
            }
            Phase::Fork(fork) => {
                let mut fork = std::mem::take(fork);
                let picked = self.choose(&mut fork, logits, sampler)?;
                self.phase = settled(fork);
                Ok(picked)
            }
        }
    }

    /// The model's own choice goes first. If that is on no way, the reply takes the one to the answer.
    fn choose(
        &mut self,
        fork: &mut Fork,
        logits: &mut [f32],
        sampler: &mut Sampler,
    ) -> Result<(Token, ReplySection)> {
        if let Some(token) = fork.lead.pop_front() {
            return Ok((token, ReplySection::Format));
        }
        let wish = sampler.pick(logits).ok_or_else(Error::dead_end)?;
        let next = |way: &Option<VecDeque<Token>>| way.as_ref()?.front().copied();
        let is_at_answer = fork.to_answer.as_ref().is_some_and(VecDeque::is_empty);
        let is_call = match &mut fork.call {
            Some(call) => call.takes(wish, &self.tokenizer)?,
            None => false,
        };
        let is_on_a_way =
            is_call || [next(&fork.to_reasoning), next(&fork.to_answer)].contains(&Some(wish));
        fork.call.take_if(|_| !is_call);
        if is_at_answer && !is_on_a_way {
            fork.to_reasoning = None;
            return Ok((self.answer.pick(logits, sampler)?, ReplySection::Answer));
        }
        let fallback = next(&fork.to_answer).or(next(&fork.to_reasoning));
        let token = fallback.filter(|_| !is_on_a_way).unwrap_or(wish);

        fork.to_reasoning
            .take_if(|way| way.pop_front() != Some(token));
        // An answer that took a token could not start afresh after the reasoning.
        if is_at_answer && fork.to_reasoning.is_none() && self.answer.try_accept(token)? {
            return Ok((token, ReplySection::Undecided));
        }
        fork.to_answer.take_if(|way| way.pop_front() != Some(token));
        Ok((token, ReplySection::Format))
    }

    fn reason(
        &mut self,
        mut tail: Vec<u8>,
        logits: &mut [f32],
        sampler: &mut Sampler,
    ) -> Result<Token> {
        // A reply that ended here would have no answer.
        for &token in &self.end_tokens {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit = f32::NEG_INFINITY;
            }
        }
        let token = sampler.pick(logits).ok_or_else(Error::dead_end)?;
        let reasoning = self.reasoning.take().ok_or_else(Error::dead_end)?;
        tail.extend(self.tokenizer.piece(token));
        if String::from_utf8_lossy(&tail).contains(&reasoning.end) {
            self.phase = settled(reasoning.then);
            return Ok(token);
        }
        tail.drain(..tail.len().saturating_sub(reasoning.end.len()));
        (self.phase, self.reasoning) = (Phase::Reasoning(tail), Some(reasoning));
        Ok(token)
    }
}

/// The phase that a fork has come to.
fn settled(fork: Fork) -> Phase {
    match fork {
        Fork { ref lead, .. } if !lead.is_empty() => Phase::Fork(fork),
        Fork {
            to_reasoning: Some(way),
            ..
        } if way.is_empty() => Phase::Reasoning(Vec::new()),
        Fork {
            to_reasoning: None,
            to_answer: None,
            call: Some(call),
            ..
        } => Phase::Call(call.grammar),
        Fork {
            to_reasoning: None,
            to_answer: Some(way),
            call: None,
            ..
        } if way.is_empty() => Phase::Answer,
        fork => Phase::Fork(fork),
    }
}
