//! Collects a job's updates into events and an output. It runs on the thread that reads the reply.

use std::collections::VecDeque;

use super::JobUpdate;
use super::ReplyParser;
use super::job::StepOutput;
use crate::constraint::Check;
use crate::{Constraint, Error, Event, FinishReason, Output, Result, Token, Usage};

pub(crate) struct OutputProcessor {
    /// Without one, all text is the answer.
    parser: Option<ReplyParser>,
    is_chat: bool,
    /// What the constraint could not enforce while generating.
    check: Option<Check>,
    events: VecDeque<Event>,
    output: Output,
    state: StreamState,
}

enum StreamState {
    Running,
    Finished,
    /// The error is `None` once it has been given out.
    Failed(Option<Error>),
}

impl OutputProcessor {
    pub(crate) fn new(
        prompt_tokens: Vec<Token>,
        constraint: Option<&Constraint>,
        parser: Option<ReplyParser>,
    ) -> Self {
        let output = Output {
            text: String::new(),
            reasoning: String::new(),
            tool_calls: Vec::new(),
            incomplete_calls: Vec::new(),
            tokens: Vec::new(),
            logprobs: Vec::new(),
            prompt_logprobs: Vec::new(),
            // Until it ends by itself.
            finish_reason: FinishReason::Cancelled,
            stop: None,
            usage: Usage {
                prompt_tokens: prompt_tokens.len(),
                ..Usage::default()
            },
            prompt_tokens,
        };
        Self {
            is_chat: parser.is_some(),
            parser,
            check: constraint.and_then(Constraint::check),
            events: VecDeque::new(),
            output,
            state: StreamState::Running,
        }
    }

    pub(crate) fn count_omitted_bytes(&mut self, bytes: usize) {
        self.output.usage.omitted_bytes = bytes;
    }

    /// Whether there is nothing to give out until another update comes.
    pub(crate) fn needs_update(&self) -> bool {
        self.events.is_empty() && matches!(self.state, StreamState::Running)
    }

    /// `None` stands for a source that has gone without ending the job.
    pub(crate) fn absorb(&mut self, update: Option<JobUpdate>) {
        let update =
            update.unwrap_or_else(|| Err(Error::internal("generation stopped unexpectedly")));
        if let Err(error) = update.and_then(|step| self.apply(step)) {
            self.state = StreamState::Failed(Some(error));
        }
    }

    fn apply(&mut self, step: StepOutput) -> Result<()> {
        self.output.prompt_logprobs.extend(step.scored.clone());
        (self.events).extend(step.scored.into_iter().map(Event::PromptLogprobs));
        let total = step.usage.prompt_tokens;
        (self.events).extend(step.prefilled.map(|done| Event::Prefill { done, total }));
        self.output.tokens.extend(step.tokens);
        self.output.usage = Usage {
            omitted_bytes: self.output.usage.omitted_bytes,
            ..step.usage
        };
        self.output.stop = step.stop;
        self.output.logprobs.extend(step.logprobs.clone());
        self.events.extend(step.logprobs.map(Event::Logprobs));
        let (mut text, mut finish) = (step.answer, step.finish);
        // A constrained answer needs no parsing, and nothing follows it.
        if let Some(mut parser) = self.parser.take_if(|_| !text.is_empty()) {
            parser.feed(
                step.span,
                Some(FinishReason::Length),
                &mut self.output,
                &mut self.events,
            )?;
        } else if let Some(parser) = &mut self.parser {
            finish = parser.feed(step.span, finish, &mut self.output, &mut self.events)?;
        } else if !self.is_chat {
            text.insert_str(0, &step.span.text);
        }
        if !text.is_empty() {
            self.output.text += &text;
            self.events.push_back(Event::Text(text));
        }
        if let Some(reason) = finish {
            self.output.finish_reason = reason;
            self.state = StreamState::Finished;
        }
        match &self.check {
            Some(check)
                if finish == Some(FinishReason::Stop) && self.output.tool_calls.is_empty() =>
            {
                Ok(check.verify(&self.output.text)?)
            }
            _ => Ok(()),
        }
    }

    /// Call when no update is needed; `None` is then the end.
    pub(crate) fn next_event(&mut self) -> Option<Result<Event>> {
        match (self.events.pop_front(), &mut self.state) {
            (Some(event), _) => Some(Ok(event)),
            (None, StreamState::Failed(error)) => error.take().map(Err),
            (None, _) => None,
        }
    }

    /// What has been generated so far.
    pub(crate) fn output(&self) -> &Output {
        &self.output
    }

    /// Call after the last event.
    pub(crate) fn finish(&self) -> Result<Output> {
        match self.state {
            StreamState::Failed(_) => Err(Error::already_failed()),
            StreamState::Running | StreamState::Finished => Ok(self.output.clone()),
        }
    }
}
