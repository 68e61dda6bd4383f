//! Finds what a chat format puts before a reply's answer.
//!
//! Examples that the template renders give candidates, and its parser says which of them is right.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Deserialize;

use crate::constraint::{Call, Fork, Reasoning};
use crate::generate::{ReasoningBudget, check_length};
use crate::native::Turn;
use crate::template::Ending;
use crate::text::Tokenizer;
use crate::{Error, Message, Result, Token};

const THOUGHT: &str = "Zq7thought";
const ANSWER: &str = "Zq7answer";

/// What the shim says of a turn's format.
#[derive(Deserialize)]
pub(super) struct Settings {
    pub(super) stops: Vec<String>,
    pub(super) visible_tokens: Vec<Token>,
    opening: String,
    reasoning_start: String,
    /// Empty if the format has no reasoning.
    reasoning_end: String,
}

impl Settings {
    pub(super) fn of(turn: &Turn) -> Result<Self> {
        serde_json::from_str(&turn.settings()).map_err(|error| Error::Template {
            reason: error.to_string(),
        })
    }
}

/// The ways from the end of the prompt to the answer, as text.
pub(super) struct ReplyFormat<'a> {
    settings: &'a Settings,
    to_answer: String,
    /// What opens reasoning, and what leads from its end to the answer.
    reasoning: Option<(String, String)>,
}

impl<'a> ReplyFormat<'a> {
    /// `render` gives the prompt for other messages, with the settings of `turn`.
    pub(super) fn find(
        turn: &mut Turn,
        settings: &'a Settings,
        render: impl Fn(&[Message], Ending) -> Option<String>,
    ) -> Self {
        let given = turn.preview("").map(|reply| reply.text).unwrap_or_default();
        let mut leads_to =
            |before: &str, is_answer: bool| match turn.preview(&format!("{before}{ANSWER}")) {
                Ok(reply) if is_answer => {
                    (reply.text.strip_prefix(&given)).is_some_and(|new| new.trim() == ANSWER)
                }
                Ok(reply) => reply.reasoning.ends_with(ANSWER),
                Err(_) => false,
            };
        let examples = |reasoning: &str| {
            let reply = Message {
                reasoning: reasoning.into(),
                ..Message::assistant(ANSWER)
            };
            let (messages, render) = ([Message::user("Hi"), reply], &render);
            [Ending::Closed, Ending::Continued]
                .into_iter()
                .filter_map(move |ending| {
                    Some(render(&messages, ending)?.rsplit_once(ANSWER)?.0.to_owned())
                })
        };

        let (start, end) = (&settings.reasoning_start, &settings.reasoning_end);
        let openers = [
            String::new(),
            start.clone(),
            format!("{start}\n"),
            format!("\n{start}"),
        ];
        let opener = (openers.into_iter())
            .filter(|_| !end.is_empty())
            .find(|opener| leads_to(opener, false));
        let reasoning = opener.and_then(|opener| {
            let closer = examples(THOUGHT)
                .filter_map(|example| Some(example.rsplit_once(THOUGHT)?.1.to_owned()))
                .chain([end.clone()])
                .find(|closer| leads_to(&format!("{opener}{THOUGHT}{closer}"), true))?;
            Some((opener, closer))
        });

        // A header with empty reasoning in it is the last resort: not every model with the tags uses them.
        let (last_resorts, headers): (Vec<_>, Vec<_>) = examples("")
            .flat_map(|example| headers_in(&example, &settings.opening))
            .partition(|header| !end.is_empty() && header.contains(end));
        let empty_reasoning = reasoning
            .iter()
            .map(|(opener, closer)| format!("{opener}{closer}"));
        let to_answer = (headers
            .into_iter()
            .chain([String::new()])
            .chain(last_resorts)
            .chain(empty_reasoning))
        .find(|header| leads_to(header, true))
        .unwrap_or_default();
        Self {
            settings,
            to_answer,
            reasoning,
        }
    }

    /// Adds the way to the answer to a prompt, and then `answer`. Says how many of the tokens are the answer's.
    pub(super) fn append_answer(
        &self,
        tokenizer: &Tokenizer,
        answer: &str,
        prompt: &mut Vec<Token>,
        limit: usize,
    ) -> Result<usize> {
        check_length(tokenizer.fewest_tokens(answer.len()), limit)?;
        // Together, since a space at the header's end belongs to the answer's first token.
        let header = tokenizer.encode_continuation(&self.to_answer)?;
        let whole =
            tokenizer.encode_continuation(&(self.to_answer.clone() + &tokenizer.mark(answer)))?;
        let shared = header
            .iter()
            .zip(&whole)
            .take_while(|(a, b)| a == b)
            .count();
        prompt.extend(&whole);
        check_length(prompt.len(), limit)?;
        Ok(whole.len() - shared)
    }

    /// `None` if the format has no reasoning.
    pub(super) fn budget(
        &self,
        tokenizer: &Arc<Tokenizer>,
        tokens: usize,
    ) -> Result<Option<ReasoningBudget>> {
        let end = &self.settings.reasoning_end;
        let budget = |(opener, closer): &(String, String)| {
            let closer = closer.split_inclusive(end).next().unwrap_or(end);
            ReasoningBudget::new(tokenizer, [opener, closer, end], tokens)
        };
        self.reasoning.as_ref().map(budget).transpose()
    }

    /// `call` makes a grammar for each place at which a tool call may start.
    pub(super) fn forks(
        self,
        tokenizer: &Tokenizer,
        may_reason: bool,
        mut call: impl FnMut() -> Result<Option<Call>>,
    ) -> Result<(Fork, Option<Reasoning>)> {
        let tokens = |text: &str| {
            let mut tokens = Vec::new();
            (tokenizer.continue_with(text, true, &mut tokens)).map_err(|failure| {
                Error::Tokenizer {
                    reason: failure.reason,
                }
            })?;
            Ok::<_, Error>(VecDeque::from(tokens))
        };
        let fork_after = |lead: &str, header: &str, call| {
            Ok::<_, Error>(Fork {
                lead: tokens(lead)?,
                to_reasoning: None,
                to_answer: Some(tokens(header)?),
                call,
            })
        };
        let end = &self.settings.reasoning_end;
        let reasoning = (self.reasoning.as_ref())
            .and_then(|(opener, closer)| Some((opener, closer, closer.split_once(end)?.1)));
        let Some((opener, closer, rest)) = reasoning else {
            return Ok((fork_after("", &self.to_answer, call()?)?, None));
        };
        // A call comes where the answer's own header would, in a new message or after blank lines.
        let header = (rest
            .strip_prefix(&self.settings.opening)
            .filter(|header| header.len() < rest.len()))
        .unwrap_or(rest.trim_start());
        let before_header = |text: &'_ str| text[..text.len() - header.len()].to_owned();
        let first = match (may_reason, opener.is_empty()) {
            (false, true) => {
                return Ok((fork_after(&before_header(closer), header, call()?)?, None));
            }
            (false, false) => return Ok((fork_after("", &self.to_answer, call()?)?, None)),
            (true, true) => Fork::default(),
            (true, false) => fork_after("", &self.to_answer, call()?)?,
        };
        let reasoning = Reasoning {
            end: end.clone(),
            then: fork_after(&before_header(rest), header, call()?)?,
        };
        Ok((
            Fork {
                to_reasoning: Some(tokens(opener)?),
                ..first
            },
            Some(reasoning),
        ))
    }
}

/// What may follow `opening` in `example`, where the two can part at any marker or space.
fn headers_in(example: &str, opening: &str) -> Vec<String> {
    let is_boundary = |character: char| "<[".contains(character) || character.is_whitespace();
    let ends = opening
        .rmatch_indices(is_boundary)
        .map(|(at, _)| at)
        .filter(|&at| at > 0);
    (std::iter::once(opening.len()).chain(ends))
        .filter_map(|end| Some(example.rsplit_once(&opening[..end])?.1))
        .filter(|header| !opening.trim_end().ends_with(header.trim()))
        .map(str::to_owned)
        .collect()
}
