//! One request's decisions: which token comes next, and when to end.

use std::sync::Arc;
use std::time::Instant;

use crate::constraint::Matcher;
use crate::native::{Grammar, TokenKind};
use crate::sample::{Distribution, Sampler};
use crate::text::{Span, Tokenizer, Transcript};
use crate::{
    Cancel, Error, FinishReason, GenerateOptions, Model, Result, Token, TokenLogprobs, Usage,
};

/// What one step added to a generation.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) tokens: Vec<Token>,
    pub(crate) span: Span,
    pub(crate) logprobs: Option<TokenLogprobs>,
    pub(crate) usage: Usage,
    pub(crate) finish: Option<FinishReason>,
}

/// After an error, or a step with a `finish`, there are no more.
pub(crate) type Update = Result<Step>;

pub(crate) struct Job {
    /// The prompt, and then what has been generated.
    sequence: Vec<Token>,
    /// The length of `sequence` at which to end.
    end: usize,
    tokenizer: Arc<Tokenizer>,
    banned: Vec<Token>,
    sampler: Sampler,
    distribution: Option<Distribution>,
    matcher: Option<Matcher>,
    is_constrained: bool,
    /// Control tokens have no text, unless they are listed here.
    visible: Vec<Token>,
    transcript: Transcript,
    cancel: Option<Cancel>,
    usage: Usage,
    started: Instant,
}

impl Job {
    /// `prompt` is in the vocabulary, and no longer than `limit`.
    pub(crate) fn new(
        model: &Model,
        prompt: Vec<Token>,
        options: &GenerateOptions,
        limit: usize,
    ) -> Result<Self> {
        options.validate()?;
        if prompt.is_empty() {
            return Err(Error::empty_prompt());
        }
        let mut banned = model.weights().native.suppressed_tokens().to_vec();
        if options.ignore_end {
            banned.extend(model.tokenizer().end_tokens());
        }
        // The last token is never evaluated, so it needs no place in the context.
        let room = limit + 1 - prompt.len();
        Ok(Self {
            end: prompt.len() + options.max_tokens.map_or(room, |tokens| tokens.min(room)),
            tokenizer: Arc::clone(model.tokenizer()),
            banned,
            sampler: Sampler::new(options.sampling, &prompt),
            distribution: options.logprobs.map(Distribution::new),
            matcher: options
                .constraint
                .as_ref()
                .map(|constraint| model.constraints().start(constraint))
                .transpose()?,
            is_constrained: options.constraint.is_some(),
            visible: Vec::new(),
            transcript: Transcript::new(options.stops.clone()),
            cancel: options.cancel.clone(),
            usage: Usage {
                prompt_tokens: prompt.len(),
                ..Usage::default()
            },
            started: Instant::now(),
            sequence: prompt,
        })
    }

    /// Follows a chat format, whose replies end at `stops`, are parsed by way of the `visible`
    /// control tokens, and call tools as `grammar` says.
    pub(crate) fn follow_format(
        &mut self,
        stops: Vec<String>,
        visible: Vec<Token>,
        grammar: Option<Grammar>,
    ) {
        self.transcript.add_stops(stops);
        self.visible = visible;
        self.matcher = grammar.map(Matcher::Gbnf);
    }

    pub(super) fn begin(&mut self, cached_tokens: usize) {
        self.usage.cached_tokens = cached_tokens;
        self.started = Instant::now();
    }

    pub(crate) fn sequence(&self) -> &[Token] {
        &self.sequence
    }

    pub(super) fn is_reading_prompt(&self) -> bool {
        self.sequence.len() == self.usage.prompt_tokens
    }

    pub(super) fn cancel(&self) -> Option<&Cancel> {
        self.cancel.as_ref()
    }

    /// The last step, if the job must end without another token.
    pub(crate) fn interruption(&mut self) -> Option<Step> {
        let reason = if self.cancel().is_some_and(Cancel::is_cancelled) {
            FinishReason::Cancelled
        } else if self.sequence.len() >= self.end {
            FinishReason::Length
        } else {
            return None;
        };
        Some(self.step(self.sequence.len(), Some(reason)))
    }

    pub(super) fn matcher(&mut self) -> Option<&mut Matcher> {
        self.matcher.as_mut()
    }

    /// Picks the next token, and takes any that the constraint forces after it.
    pub(super) fn advance(&mut self, logits: &mut [f32]) -> Update {
        if self.is_reading_prompt() {
            self.usage.prompt_time = self.started.elapsed();
        }
        if let Some(distribution) = &mut self.distribution {
            distribution.record(logits);
        }
        for &token in &self.banned {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit = f32::NEG_INFINITY;
            }
        }
        self.sampler.penalise(logits);
        let token = match &mut self.matcher {
            Some(matcher) => matcher.pick(logits, &mut self.sampler)?,
            None => self.sampler.pick(logits).ok_or_else(|| Error::Inference {
                reason: "its logits are not finite numbers".into(),
            })?,
        };

        let first_new = self.sequence.len();
        if self.tokenizer.kind(token) == TokenKind::EndOfGeneration {
            return Ok(self.step(first_new, Some(FinishReason::Stop)));
        }
        // Forced tokens have no logits, and so would have no log-probabilities.
        let room = if self.distribution.is_some() {
            0
        } else {
            self.end - first_new - 1
        };
        let forced = self
            .matcher
            .as_mut()
            .map(|matcher| matcher.take_forced(room))
            .transpose()?;
        let stopped = std::iter::once(token)
            .chain(forced.into_iter().flatten())
            .any(|token| {
                self.sequence.push(token);
                self.sampler.accept(token);
                self.transcribe(token)
            });
        let finish = if stopped || self.matcher.as_ref().is_some_and(Matcher::is_complete) {
            Some(FinishReason::Stop)
        } else {
            (self.sequence.len() >= self.end).then_some(FinishReason::Length)
        };
        let logprobs = self
            .distribution
            .as_ref()
            .map(|distribution| distribution.describe(token));
        Ok(Step {
            logprobs,
            ..self.step(first_new, finish)
        })
    }

    /// Says whether a stop string appeared.
    fn transcribe(&mut self, token: Token) -> bool {
        let is_visible = match self.tokenizer.kind(token) {
            TokenKind::Text | TokenKind::Added => true,
            // A GBNF grammar matches a control token by its spelling, so the text needs that.
            TokenKind::Control => self.is_constrained || self.visible.contains(&token),
            TokenKind::EndOfGeneration => false,
        };
        is_visible && self.transcript.push(token, self.tokenizer.piece(token))
    }

    fn step(&mut self, first_new: usize, finish: Option<FinishReason>) -> Step {
        self.usage.generated_tokens = self.sequence.len() - self.usage.prompt_tokens;
        self.usage.generation_time = self
            .started
            .elapsed()
            .saturating_sub(self.usage.prompt_time);
        Step {
            tokens: self.sequence[first_new..].to_vec(),
            span: if finish.is_some() {
                self.transcript.release_all()
            } else {
                self.transcript.release()
            },
            logprobs: None,
            usage: self.usage,
            finish,
        }
    }
}
