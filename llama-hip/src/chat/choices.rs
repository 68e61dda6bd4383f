//! How likely a model finds each of several answers.

use serde::Serialize;

use crate::{ChatOptions, Error, FinishReason, GenerateOptions, Output, Result, ToolChoice};

/// The most that a format puts between the prompt and the answer.
const HEADER_TOKENS: usize = 16;

/// How likely an answer is to start with a given text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChoiceScore {
    /// Among the choices that were scored together, so these sum to 1.
    pub probability: f32,
    /// Among all texts: the sum of its tokens' log-probabilities.
    pub logprob: f32,
    /// How many tokens it has. A longer text is less likely, so some tests divide `logprob` by this.
    pub tokens: usize,
}

impl ChatOptions {
    /// The settings that score each of `choices` in turn.
    pub(crate) fn scoring(
        &self,
        choices: Vec<String>,
    ) -> Result<impl Iterator<Item = Self> + use<>> {
        if choices.iter().any(String::is_empty) {
            return Err(Error::invalid(
                "a choice",
                "it is empty",
                "give it some text",
            ));
        }
        let generate = GenerateOptions {
            // The same room for each, so that all are scored after the same part of a long history.
            max_tokens: choices.iter().map(|it| it.len() + HEADER_TOKENS).max(),
            tool_choice: ToolChoice::None,
            cancel: self.generate.cancel.clone(),
            ..GenerateOptions::new()
        };
        let options = self.clone().reasoning(false).generate(generate);
        Ok(choices.into_iter().map(move |choice| {
            let mut options = options.clone();
            options.generate.scored_answer = Some(choice);
            options
        }))
    }
}

impl ChoiceScore {
    /// Its probability is not yet known.
    pub(crate) fn of(output: &Output) -> Result<Self> {
        if output.finish_reason == FinishReason::Cancelled {
            return Err(Error::Cancelled);
        }
        Ok(Self {
            probability: 0.0,
            logprob: output.prompt_logprobs.iter().map(|it| it.logprob).sum(),
            tokens: output.prompt_logprobs.len(),
        })
    }

    pub(crate) fn normalised(mut scores: Vec<Self>) -> Vec<Self> {
        let best = scores.iter().map(|it| it.logprob).fold(f32::MIN, f32::max);
        let weight = |score: &Self| (score.logprob.max(f32::MIN) - best).exp();
        let total: f32 = scores.iter().map(weight).sum();
        (scores.iter_mut()).for_each(|score| score.probability = weight(score) / total);
        scores
    }
}
