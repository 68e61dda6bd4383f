//! The settings for one generation.

use serde::{Deserialize, Serialize};

use crate::sample::{DrySettings, Overrides, Sampling};
use crate::{Cancel, Constraint, Error, Result, Token, ToolChoice};

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;
const MAX_ALTERNATIVES: usize = 100;

/// How to choose tokens, and when to stop.
///
/// The sampling steps apply in this order: penalties, DRY, top-k, top-p, min-p, temperature. What is not
/// set here is the model's own recommendation (`general.sampling.*` in its file), and else llama.cpp's
/// default, which each method gives. Values are checked when a generation starts.
///
/// It serialises under its methods' names, without the cancel flag.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct GenerateOptions {
    #[serde(flatten)]
    pub(crate) sampling: Overrides,
    #[serde(flatten)]
    pub(crate) dry: DrySettings,
    pub(crate) max_tokens: Option<usize>,
    pub(crate) reasoning_budget: Option<usize>,
    #[serde(rename = "stop")]
    pub(crate) stops: Vec<String>,
    pub(crate) ignore_end: Option<bool>,
    pub(crate) logprobs: Option<usize>,
    pub(crate) prompt_logprobs: Option<usize>,
    pub(crate) prefill_progress: bool,
    /// In a chat, an answer to score in place of generating one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scored_answer: Option<String>,
    pub(crate) constraint: Option<Constraint>,
    pub(crate) tool_choice: ToolChoice,
    pub(crate) parallel_tool_calls: Option<bool>,
    pub(crate) speculate: Option<bool>,
    pub(crate) skip_special_tokens: Option<bool>,
    /// `None` bans the token, since JSON has no infinity.
    pub(crate) logit_bias: Vec<(Token, Option<f32>)>,
    #[serde(skip)]
    pub(crate) replay: Vec<Token>,
    #[serde(skip)]
    pub(crate) cancel: Option<Cancel>,
}

impl GenerateOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// From 0, which always takes the likeliest token, to 100. The default is 0.8.
    pub fn temperature(mut self, temperature: f32) -> Self {
        self.sampling.temperature = Some(temperature);
        self
    }

    /// Keeps the `k` likeliest tokens; 0 keeps all. The default is 40.
    pub fn top_k(mut self, k: usize) -> Self {
        self.sampling.top_k = Some(k);
        self
    }

    /// Keeps the fewest tokens whose probabilities sum to `p`; 1 keeps all. The default is 0.95.
    pub fn top_p(mut self, p: f32) -> Self {
        self.sampling.top_p = Some(p);
        self
    }

    /// Keeps the tokens that are at least `p` times as likely as the best; 0 keeps all. The default is 0.05.
    pub fn min_p(mut self, p: f32) -> Self {
        self.sampling.min_p = Some(p);
        self
    }

    /// Scales down the logit of each recent token by this factor. The default, 1, does nothing.
    pub fn repeat_penalty(mut self, factor: f32) -> Self {
        self.sampling.repeat_penalty = Some(factor);
        self
    }

    /// Lowers a recent token's logit by this much for each time it appeared. The default is 0.
    pub fn frequency_penalty(mut self, penalty: f32) -> Self {
        self.sampling.frequency_penalty = Some(penalty);
        self
    }

    /// Lowers each recent token's logit by this much. The default is 0.
    pub fn presence_penalty(mut self, penalty: f32) -> Self {
        self.sampling.presence_penalty = Some(penalty);
        self
    }

    /// How many tokens, of the prompt too, the penalties count as recent. The default is 64.
    pub fn penalty_window(mut self, tokens: usize) -> Self {
        self.sampling.penalty_window = Some(tokens);
        self
    }

    /// Turns on DRY, which penalises a token that would extend a repeated sequence. 0.8 is usual, and the default, 0, is off.
    ///
    /// After a repeat of `n` tokens, that token's logit is lowered by `multiplier * base ^ (n - allowed_length)`.
    pub fn dry_multiplier(mut self, multiplier: f32) -> Self {
        self.dry.dry_multiplier = Some(multiplier);
        self
    }

    /// How fast DRY's penalty grows, from 1. The default is 1.75.
    pub fn dry_base(mut self, base: f32) -> Self {
        self.dry.dry_base = Some(base);
        self
    }

    /// The shortest repeat that DRY keeps from growing. The default is 2.
    pub fn dry_allowed_length(mut self, tokens: usize) -> Self {
        self.dry.dry_allowed_length = Some(tokens);
        self
    }

    /// How many tokens DRY looks back, up to 65,536. The default is 64.
    pub fn dry_window(mut self, tokens: usize) -> Self {
        self.dry.dry_window = Some(tokens);
        self
    }

    /// The texts that no repeat reaches across: up to 64, of 40 bytes each. The default is a line break, `:`, `"` and `*`.
    pub fn dry_breakers(mut self, texts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.dry.dry_breakers = Some(texts.into_iter().map(Into::into).collect());
        self
    }

    /// Adds `bias`, from -100 to 100, to a token's logit before all else. Minus infinity bans the token.
    pub fn logit_bias(mut self, token: Token, bias: f32) -> Self {
        self.logit_bias
            .push((token, (bias != f32::NEG_INFINITY).then_some(bias)));
        self
    }

    /// Makes sampling repeatable. By default each generation has a new seed.
    ///
    /// Logits depend slightly on a batch's size. So other requests, and earlier ones that left a
    /// cached prompt or changed the length of drafts, can still tip a close choice.
    pub fn seed(mut self, seed: u64) -> Self {
        self.sampling.seed = Some(seed);
        self
    }

    /// Ends after this many tokens. By default only the context limits them.
    pub fn max_tokens(mut self, tokens: usize) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// Closes a chat's reasoning after this many tokens, so that the answer follows. They count towards `max_tokens` too.
    pub fn reasoning_budget(mut self, tokens: usize) -> Self {
        self.reasoning_budget = Some(tokens);
        self
    }

    /// Ends just before `text`, no part of which is shown. Up to 64 can be added, of 1,024 bytes each.
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stops.push(text.into());
        self
    }

    /// Never lets the model end the text itself, as benchmarks need.
    pub fn ignore_end(mut self, ignore: bool) -> Self {
        self.ignore_end = Some(ignore);
        self
    }

    /// Whether a completion's text leaves control tokens out. The default is yes.
    pub fn skip_special_tokens(mut self, skip: bool) -> Self {
        self.skip_special_tokens = Some(skip);
        self
    }

    /// Records each token's log-probability, with those of the `alternatives` likeliest, up to 100.
    ///
    /// ```
    /// # use llama_hip::GenerateOptions;
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let options = GenerateOptions::new().max_tokens(1).logprobs(5);
    /// let output = model.complete("The answer is", &options)?.finish()?;
    /// for &(token, logprob) in &output.logprobs[0].top {
    ///     println!("{:?}: {:.2}", model.detokenize(&[token])?, logprob.exp());
    /// }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn logprobs(mut self, alternatives: usize) -> Self {
        self.logprobs = Some(alternatives);
        self
    }

    /// The same for the prompt's own tokens, which then cannot come from a cache. They are taken up to 32 at a
    /// time, so a long text needs no more memory for logits than a short one. [`Model::score`](crate::Model::score) asks for only this.
    pub fn prompt_logprobs(mut self, alternatives: usize) -> Self {
        self.prompt_logprobs = Some(alternatives);
        self
    }

    /// Whether an [`Event::Prefill`](crate::Event::Prefill) follows each batch of the prompt. The default is no, except in a tool loop.
    pub fn prefill_progress(mut self, reported: bool) -> Self {
        self.prefill_progress = reported;
        self
    }

    /// Allows only an answer that meets `constraint`. In a chat the model may reason first, or call a
    /// tool instead; [`ChatOptions::reasoning`](crate::ChatOptions::reasoning) and
    /// [`tool_choice`](Self::tool_choice) turn those off.
    pub fn constraint(mut self, constraint: Constraint) -> Self {
        self.constraint = Some(constraint);
        self
    }

    /// Whether a chat's reply may, must or must not call a tool.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.tool_choice = choice;
        self
    }

    /// Whether a reply may make several calls. If not, it ends with its first. The default is yes.
    pub fn parallel_tool_calls(mut self, allowed: bool) -> Self {
        self.parallel_tool_calls = Some(allowed);
        self
    }

    /// Whether to check several drafted tokens in one pass of the model, where that is likely to pay.
    /// The default is yes.
    ///
    /// The drafts come from what the prompt and the answer repeat, from the model's own multi-token head,
    /// and from any [draft model](crate::ModelOptions::draft). Each token is still sampled from the model's
    /// own logits, so only the speed changes.
    pub fn speculate(mut self, enabled: bool) -> Self {
        self.speculate = Some(enabled);
        self
    }

    /// For this project's benchmarks, and no promise: puts `answer` in the place of what is sampled,
    /// so that random weights get the drafts and acceptances of a real model's run.
    #[doc(hidden)]
    pub fn replay(mut self, answer: Vec<Token>) -> Self {
        self.replay = answer;
        self
    }

    /// Ends with [`FinishReason::Cancelled`](crate::FinishReason::Cancelled) when `cancel` is raised.
    /// A prompt that is slow to render, or a grammar that is slow to compile, ends with [`Error::Cancelled`].
    pub fn cancel(mut self, cancel: &Cancel) -> Self {
        self.cancel = Some(cancel.clone());
        self
    }

    /// The same with a flag of its own, which is also raised with any that it had.
    #[cfg(any(feature = "engine", feature = "json"))]
    pub(crate) fn with_own_flag(&self) -> (Self, Cancel) {
        let cancel = self.child_flag();
        (self.clone().cancel(&cancel), cancel)
    }

    /// A flag that is raised with the caller's, and that raises no other.
    pub(super) fn child_flag(&self) -> Cancel {
        self.cancel.as_ref().map_or_else(Cancel::new, Cancel::child)
    }

    /// These, and `base` where they say nothing. Stop strings and biases add up.
    #[cfg(feature = "worker")]
    pub(crate) fn over(self, base: Self) -> Self {
        Self {
            sampling: self.sampling.or(base.sampling),
            dry: self.dry.or(base.dry),
            max_tokens: self.max_tokens.or(base.max_tokens),
            reasoning_budget: self.reasoning_budget.or(base.reasoning_budget),
            prompt_logprobs: self.prompt_logprobs.or(base.prompt_logprobs),
            prefill_progress: self.prefill_progress || base.prefill_progress,
            scored_answer: self.scored_answer,
            stops: [base.stops, self.stops].concat(),
            ignore_end: self.ignore_end.or(base.ignore_end),
            logprobs: self.logprobs.or(base.logprobs),
            constraint: self.constraint.or(base.constraint),
            tool_choice: match self.tool_choice {
                ToolChoice::Auto => base.tool_choice,
                choice => choice,
            },
            parallel_tool_calls: self.parallel_tool_calls.or(base.parallel_tool_calls),
            speculate: self.speculate.or(base.speculate),
            skip_special_tokens: self.skip_special_tokens.or(base.skip_special_tokens),
            logit_bias: [base.logit_bias, self.logit_bias].concat(),
            replay: self.replay,
            cancel: self.cancel.or(base.cancel),
        }
    }

    /// Checks the values now, as starting a generation would.
    pub fn validate(&self) -> Result<()> {
        self.sampling.over(Sampling::default()).validate()?;
        self.dry.validate()?;
        let alternatives = self.logprobs.max(self.prompt_logprobs).unwrap_or(0);
        Error::check_range("logprobs", alternatives, 0..=MAX_ALTERNATIVES)?;
        Error::check_range(
            "the number of stop strings",
            self.stops.len(),
            0..=MAX_STOPS,
        )?;
        for bias in self.logit_bias.iter().filter_map(|&(_, bias)| bias) {
            Error::check_range("logit_bias", bias, -100.0..=100.0)?;
        }
        self.stops.iter().try_for_each(|stop| {
            Error::check_range(
                "the length of a stop string",
                stop.len(),
                1..=MAX_STOP_BYTES,
            )
        })
    }
}
