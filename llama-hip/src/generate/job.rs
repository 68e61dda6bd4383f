//! One request's progress: its tokens, their text, and when to end.

use std::sync::Arc;
use std::time::Instant;

use super::cache::common_length;
use super::draft::{DraftCount, DraftState, DraftingJob, Source};
use super::grammar_worker::GrammarWorker;
use super::images::PromptImages;
use super::reasoning_budget::ReasoningBudget;
use super::scoring::Scoring;
use super::token_chooser::{Chosen, TokenChooser, TokenConstraint};
use crate::constraint::ReplySection;
use crate::media::cells::is_cell;
use crate::model::LocalModel;
use crate::native::{ChunkSlice, TokenKind};
use crate::text::{Span, Tokenizer, Transcript};
use crate::{Cancel, Error, FinishReason, GenerateOptions, Result, Token, TokenLogprobs, Usage};

/// What one step added to a generation.
#[derive(Default)]
pub(crate) struct StepOutput {
    pub(crate) tokens: Vec<Token>,
    /// Text in the chat's format, or a free completion's.
    pub(crate) span: Span,
    /// Constrained text, which comes after all of that.
    pub(crate) answer: String,
    pub(crate) logprobs: Option<TokenLogprobs>,
    /// Of the prompt's next tokens.
    pub(crate) scored: Vec<TokenLogprobs>,
    /// How much of the prompt has been evaluated.
    pub(crate) prefilled: Option<usize>,
    pub(crate) usage: Usage,
    pub(crate) finish: Option<FinishReason>,
    pub(crate) stop: Option<String>,
}

/// After an error, or a step with a `finish`, there are no more.
pub(crate) type JobUpdate = Result<StepOutput>;

pub(crate) fn is_last(update: &JobUpdate) -> bool {
    !matches!(update, Ok(step) if step.finish.is_none())
}

pub(crate) struct Job {
    /// The prompt, and then what has been generated.
    sequence: Vec<Token>,
    /// The length of `sequence` at which to end.
    end: usize,
    tokenizer: Arc<Tokenizer>,
    /// One of the two is there.
    chooser: Option<Box<TokenChooser>>,
    grammar_worker: Option<GrammarWorker>,
    /// `None` without pictures. They are kept, as a sequence may have to be evaluated again.
    images: Option<PromptImages>,
    /// `None` once no token of the prompt needs a score.
    scoring: Option<Scoring>,
    reports_prefill: bool,
    /// `None` without speculation.
    draft_state: Option<DraftState>,
    /// What the running batch tries after `sequence`.
    draft: Vec<Token>,
    draft_source: Source,
    /// Control tokens have no text in the format, unless they are listed here.
    visible: Vec<Token>,
    shows_control_tokens: bool,
    format: Transcript,
    answer: Transcript,
    /// The last tokens, while it is open which transcript they belong to.
    undecided: Vec<Token>,
    /// Raised with the caller's flag, and by the caller for this job alone.
    cancel_handle: Cancel,
    /// Raised with that, and when the job is dropped.
    cancel: Cancel,
    usage: Usage,
    started: Instant,
}

impl Job {
    /// `prompt` is in the vocabulary, and no longer than `limit`.
    pub(crate) fn new(
        model: &LocalModel,
        prompt: Vec<Token>,
        options: &GenerateOptions,
        rules: TokenConstraint,
        limit: usize,
    ) -> Result<Self> {
        options.validate()?;
        model.tokenizer().check(&options.replay)?;
        (options.logit_bias.iter())
            .try_for_each(|&(token, _)| model.tokenizer().check(&[token]))?;
        if prompt.is_empty() {
            return Err(Error::empty_prompt());
        }
        let defaults = model.info().defaults();
        let max_tokens = options.max_tokens.or(defaults.max_tokens);
        // The last token is never evaluated, so it needs no place in the context.
        let room = limit + 1 - prompt.len();
        let cancel_handle = options.child_flag();
        let cancel = cancel_handle.child();
        // A stop string for a constrained answer must not end the reasoning before it.
        let (format_stops, answer_stops) = match rules {
            // The model's own would cut an answer that must be whole.
            TokenConstraint::Constrained(_) => (Vec::new(), options.stops.clone()),
            _ if options.stops.is_empty() => (defaults.stops.clone(), Vec::new()),
            TokenConstraint::Free | TokenConstraint::Calls(_) => {
                (options.stops.clone(), Vec::new())
            }
        };
        // A control token has no text, unless a stop string is waiting for it.
        let tokenizer = model.tokenizer();
        let spelt: Vec<_> = (format_stops
            .iter()
            .map(|stop| tokenizer.encode_markup(stop)))
        .collect::<Result<_>>()?;
        let visible = spelt.iter().filter_map(|tokens| match tokens[..] {
            [token] if tokenizer.kind(token) == TokenKind::Control => Some(token),
            _ => None,
        });
        Ok(Self {
            end: prompt.len() + max_tokens.map_or(room, |tokens| tokens.min(room)),
            tokenizer: Arc::clone(model.tokenizer()),
            chooser: Some(Box::new(TokenChooser::new(
                model, &prompt, options, rules, &cancel,
            )?)),
            grammar_worker: None,
            images: None,
            scoring: (options.prompt_logprobs).and_then(|top| Scoring::new(1..prompt.len(), top)),
            reports_prefill: options.prefill_progress,
            draft_state: (options.speculate != Some(false)).then(|| DraftState::new(&prompt)),
            draft: Vec::new(),
            draft_source: Source::default(),
            visible: visible.collect(),
            shows_control_tokens: options.skip_special_tokens == Some(false),
            format: Transcript::new(format_stops),
            answer: Transcript::new(answer_stops),
            undecided: Vec::new(),
            cancel_handle,
            cancel,
            usage: Usage {
                prompt_tokens: prompt.len(),
                ..Usage::default()
            },
            started: Instant::now(),
            sequence: prompt,
        })
    }

    /// Follows a chat format, whose replies end at `stops`, and are parsed by way of the `visible` control tokens.
    pub(crate) fn follow_format(&mut self, stops: Vec<String>, visible: Vec<Token>) {
        self.format.add_stops(stops);
        self.visible.extend(visible);
    }

    pub(crate) fn limit_reasoning(&mut self, budget: Option<ReasoningBudget>) {
        if let Some(chooser) = &mut self.chooser {
            chooser.reasoning_budget = budget;
        }
    }

    /// Generates nothing, and scores the last `tokens` of the prompt, which has more.
    pub(crate) fn only_score(&mut self, tokens: usize) {
        self.end = self.sequence.len();
        self.scoring = Scoring::new(self.end - tokens..self.end, 0);
    }

    pub(crate) fn show(&mut self, images: PromptImages) {
        self.images = Some(images);
    }

    pub(crate) fn count_omitted(&mut self, messages: usize) {
        self.usage.omitted_messages = messages;
    }

    /// Moves picking to a thread of its own, if it can take long. Its picks must then be collected.
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) fn use_grammar_worker(&mut self) -> Result<()> {
        let chooser = self.chooser.take_if(|chooser| chooser.has_rules());
        self.grammar_worker = chooser.map(GrammarWorker::spawn).transpose()?;
        Ok(())
    }

    pub(super) fn start_clock(&mut self) {
        self.started = Instant::now();
    }

    pub(super) fn count_cached(&mut self, tokens: usize) {
        self.usage.cached_tokens = tokens;
    }

    pub(crate) fn sequence(&self) -> &[Token] {
        &self.sequence
    }

    /// The start of its sequence, up to the first token whose logits it needs. All before that may come from a cache.
    pub(super) fn reusable(&self) -> &[Token] {
        let first_row = self.scoring.as_ref().map(Scoring::first_row);
        &self.sequence[..first_row.map_or(self.sequence.len(), |row| row + 1)]
    }

    pub(super) fn is_scoring(&self) -> bool {
        self.scoring.is_some()
    }

    /// Says that so many of its tokens are evaluated, if that is wanted.
    pub(super) fn progress(&self, tokens: usize) -> Option<StepOutput> {
        (self.reports_prefill && self.is_reading_prompt()).then(|| StepOutput {
            prefilled: Some(tokens),
            usage: self.usage,
            ..StepOutput::default()
        })
    }

    /// How many tokens follow the first `length`, up to the next picture's cells.
    pub(super) fn text_after(&self, length: usize) -> usize {
        let rest = &self.sequence[length..];
        let picture =
            (self.images.as_ref()).and_then(|_| rest.iter().position(|&token| is_cell(token)));
        picture.unwrap_or(rest.len())
    }

    /// The cells that follow the first `length` tokens, if they are next and encoded, and the whole prompt.
    pub(super) fn piece_after(
        &mut self,
        length: usize,
        room: usize,
    ) -> Result<Option<(ChunkSlice<'_>, &[Token])>> {
        match &mut self.images {
            Some(images) if self.sequence.get(length).copied().is_some_and(is_cell) => {
                let piece = images.piece(length, room, &self.cancel)?;
                Ok(piece.map(|piece| (piece, &self.sequence[..])))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn speculates(&self) -> bool {
        self.draft_state.is_some() && !self.is_reading_prompt()
    }

    /// What its next draft goes by.
    pub(super) fn for_drafting(&mut self, slot: usize) -> Option<DraftingJob<'_>> {
        let state = self.draft_state.as_mut()?;
        state.follow(&self.sequence);
        Some(DraftingJob {
            slot,
            state,
            text: &self.sequence,
        })
    }

    pub(super) fn draft(&self) -> &[Token] {
        &self.draft
    }

    /// Takes as much of `draft` as is of use, up to the model's end or a token
    /// that only a draft model has. Says how much that is.
    pub(super) fn try_draft(&mut self, source: Source, draft: Vec<Token>) -> usize {
        self.draft_source = source;
        let is_usable = |&token: &Token| {
            (token as usize) < self.tokenizer.len()
                && self.tokenizer.kind(token) != TokenKind::EndOfGeneration
        };
        let room = match source {
            // Its batches all have one shape, and another for the last would cost more than the rows do.
            Source::Head => draft.len(),
            Source::Ngram | Source::Model => self.end - self.sequence.len() - 1,
        };
        self.draft = draft.into_iter().take(room).take_while(is_usable).collect();
        self.draft.len()
    }

    pub(super) fn drop_draft(&mut self) {
        self.draft.clear();
    }

    pub(super) fn is_reading_prompt(&self) -> bool {
        self.sequence.len() == self.usage.prompt_tokens
    }

    pub(super) fn is_choosing(&self) -> bool {
        self.grammar_worker
            .as_ref()
            .is_some_and(GrammarWorker::is_busy)
    }

    pub(crate) fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    pub(super) fn cancel_handle(&self) -> &Cancel {
        &self.cancel_handle
    }

    /// The last step, if the job must end without another token.
    pub(crate) fn interruption(&mut self) -> Option<StepOutput> {
        let reason = if self.cancel.is_cancelled() {
            FinishReason::Cancelled
        } else if self.sequence.len() >= self.end && !self.is_scoring() {
            FinishReason::Length
        } else {
            return None;
        };
        Some(self.cut_short(reason))
    }

    pub(super) fn cut_short(&mut self, reason: FinishReason) -> StepOutput {
        self.step(self.sequence.len(), Some(reason))
    }

    pub(super) fn look_ahead(&mut self) {
        self.chooser
            .iter_mut()
            .for_each(|chooser| chooser.look_ahead());
    }

    /// Scores the prompt's tokens that have rows, and chooses the next tokens by the rest.
    pub(super) fn advance(&mut self, mut rows: &mut [&mut [f32]]) -> Vec<JobUpdate> {
        if self.is_reading_prompt() {
            self.usage.prompt_time = self.started.elapsed();
            self.images.iter_mut().for_each(PromptImages::release);
        }
        let scored = (self.scoring.as_mut()).map(|scoring| scoring.take(&mut rows, &self.sequence));
        self.scoring.take_if(|scoring| scoring.is_done());
        let mut updates = Vec::from_iter(scored.map(|scored| {
            Ok(StepOutput {
                scored: scored?,
                usage: self.usage,
                ..StepOutput::default()
            })
        }));
        if !rows.is_empty() && self.sequence.len() < self.end && !updates.iter().any(is_last) {
            updates.extend(self.choose(rows));
        }
        updates
    }

    /// Chooses the next tokens, or has the grammar worker start to. There is a row before the draft,
    /// and one after each of its tokens.
    fn choose(&mut self, rows: &mut [&mut [f32]]) -> Vec<JobUpdate> {
        let room = self.end - self.sequence.len();
        if let Some(grammar_worker) = &mut self.grammar_worker {
            grammar_worker.submit(rows, &self.draft, room);
        }
        let picks =
            (self.chooser.as_mut()).map(|chooser| chooser.choose_along(rows, &self.draft, room));
        picks.map_or_else(Vec::new, |picks| self.take_all(picks))
    }

    /// Takes the tokens or the picture that another thread works on, if they are done by `deadline`.
    pub(super) fn collect(&mut self, deadline: Instant) -> Vec<JobUpdate> {
        match self.images.as_mut().map(|images| images.collect(deadline)) {
            Some(Err(error)) => return vec![self.take(Err(error))],
            Some(Ok(true)) => self.usage.encoded_pictures += 1,
            Some(Ok(false)) | None => {}
        }
        let busy = self.grammar_worker.as_mut().filter(|it| it.is_busy());
        let picks = busy.and_then(|worker| worker.result(deadline));
        picks.map_or_else(Vec::new, |picks| self.take_all(picks))
    }

    /// Those after a stop string are dropped.
    fn take_all(&mut self, picks: Vec<Result<Chosen>>) -> Vec<JobUpdate> {
        let (draft, start) = (std::mem::take(&mut self.draft), self.sequence.len());
        let mut updates = Vec::new();
        for pick in picks {
            updates.push(self.take(pick));
            if updates.last().is_some_and(is_last) {
                break;
            }
        }
        let (drafted, accepted) = (draft.len(), common_length(&draft, &self.sequence[start..]));
        self.usage.drafted_tokens += drafted;
        self.usage.accepted_tokens += accepted;
        *self.usage.drafts.of(self.draft_source) += DraftCount { drafted, accepted };
        if let Some(Ok(step)) = updates.last_mut() {
            step.usage = self.usage;
        }
        updates
    }

    fn take(&mut self, pick: Result<Chosen>) -> JobUpdate {
        let first_new = self.sequence.len();
        let pick = match pick {
            Err(Error::Cancelled) => return Ok(self.step(first_new, Some(FinishReason::Cancelled))),
            pick => pick?,
        };
        if pick.part != ReplySection::Undecided {
            self.decide(pick.part);
        }
        if self.tokenizer.kind(pick.tokens[0]) == TokenKind::EndOfGeneration {
            return Ok(self.step(first_new, Some(FinishReason::Stop)));
        }
        let stopped = pick.tokens.iter().any(|&token| {
            self.sequence.push(token);
            self.transcribe(token, pick.part)
        });
        let finish = if stopped || pick.is_complete {
            Some(FinishReason::Stop)
        } else {
            (self.sequence.len() >= self.end).then_some(FinishReason::Length)
        };
        Ok(StepOutput {
            logprobs: pick.logprobs,
            ..self.step(first_new, finish)
        })
    }

    fn decide(&mut self, part: ReplySection) {
        for token in std::mem::take(&mut self.undecided) {
            self.transcribe(token, part);
        }
    }

    /// Says whether a stop string appeared.
    fn transcribe(&mut self, token: Token, part: ReplySection) -> bool {
        let piece = self.tokenizer.piece(token);
        match (part, self.tokenizer.kind(token)) {
            (ReplySection::Undecided, _) => {
                self.undecided.push(token);
                false
            }
            (_, TokenKind::EndOfGeneration) => false,
            // A GBNF grammar matches a control token by its spelling, so the answer needs that.
            (ReplySection::Answer, _) => self.answer.push(token, piece),
            (ReplySection::Format, TokenKind::Control)
                if !self.shows_control_tokens && !self.visible.contains(&token) =>
            {
                false
            }
            (ReplySection::Format, _) => self.format.push(token, piece),
        }
    }

    fn step(&mut self, first_new: usize, finish: Option<FinishReason>) -> StepOutput {
        self.usage.generated_tokens = self.sequence.len() - self.usage.prompt_tokens;
        self.usage.generation_time = self
            .started
            .elapsed()
            .saturating_sub(self.usage.prompt_time);
        let release = match finish {
            Some(_) => {
                self.decide(ReplySection::Answer);
                Transcript::release_all
            }
            None => Transcript::release,
        };
        StepOutput {
            tokens: self.sequence[first_new..].to_vec(),
            span: release(&mut self.format),
            answer: release(&mut self.answer).text,
            usage: self.usage,
            finish,
            stop: self.format.stop.take().or(self.answer.stop.take()),
            ..StepOutput::default()
        }
    }
}

impl Drop for Job {
    /// Stops the grammar worker.
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
