//! From one row of logits to the next tokens.

use std::collections::HashSet;

use super::reasoning_budget::ReasoningBudget;
use crate::constraint::{Matcher, ReplyConstraint, ReplySection};
use crate::model::LocalModel;
use crate::native::Budget;
use crate::sample::{Distribution, Dry, Sampler, Sampling};
use crate::{Cancel, Error, GenerateOptions, Result, Token, TokenLogprobs};

/// What a generation's tokens are held to.
pub(crate) enum TokenConstraint {
    Free,
    /// A chat format's grammar for tool calls.
    Calls(Matcher),
    Constrained(Box<ReplyConstraint>),
}

pub(super) struct Chosen {
    /// The sampled token, and any that the constraint forces after it.
    pub(super) tokens: Vec<Token>,
    pub(super) part: ReplySection,
    /// It is known that nothing more can follow.
    pub(super) is_complete: bool,
    pub(super) logprobs: Option<TokenLogprobs>,
}

pub(super) struct TokenChooser {
    biases: Vec<(Token, f32)>,
    sampler: Sampler,
    dry: Option<Dry>,
    pub(super) reasoning_budget: Option<ReasoningBudget>,
    distribution: Option<Distribution>,
    rules: TokenConstraint,
    replay: std::vec::IntoIter<Token>,
    cancel: Cancel,
}

impl TokenChooser {
    pub(super) fn new(
        model: &LocalModel,
        prompt: &[Token],
        options: &GenerateOptions,
        rules: TokenConstraint,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut banned = model.weights().native.suppressed_tokens().to_vec();
        if options.ignore_end == Some(true) {
            banned.extend(model.tokenizer().end_tokens());
        }
        let settings = options.sampling.over(Sampling::recommended(model.info()));
        let biases: Vec<_> = (banned.into_iter().map(|token| (token, f32::NEG_INFINITY)))
            .chain(
                (options.logit_bias.iter())
                    .map(|&(token, bias)| (token, bias.unwrap_or(f32::NEG_INFINITY))),
            )
            .collect();
        let bans = biases.iter().filter(|(_, bias)| bias.is_infinite());
        if HashSet::<_>::from_iter(bans.map(|&(token, _)| token)).len() >= model.tokenizer().len() {
            let fix = "leave the model a token to choose";
            return Err(Error::invalid("logit_bias", "it bans every token", fix));
        }
        Ok(Self {
            biases,
            sampler: Sampler::new(settings, prompt),
            dry: Dry::new(&options.dry, model.tokenizer(), prompt)?,
            reasoning_budget: None,
            distribution: options.logprobs.map(Distribution::new),
            rules,
            replay: options.replay.clone().into_iter(),
            cancel: cancel.clone(),
        })
    }

    /// Whether a pick can take long.
    pub(super) fn has_rules(&self) -> bool {
        !matches!(self.rules, TokenConstraint::Free)
    }

    /// Does what `pick` can do without logits, while the GPU computes them.
    pub(super) fn look_ahead(&mut self) {
        if let TokenConstraint::Constrained(framed) = &mut self.rules
            && let Some(answer) = framed.answer()
        {
            answer.look_ahead();
        }
    }

    /// Picks from the row before `draft`, and from the row after each part of it that the picks
    /// confirm. No pick knows of the draft, so each is what it would be without one. They give from one to
    /// `room` tokens.
    pub(super) fn choose_along(
        &mut self,
        rows: &mut [&mut [f32]],
        draft: &[Token],
        room: usize,
    ) -> Vec<Result<Chosen>> {
        let (mut picks, mut confirmed) = (Vec::new(), Some(0));
        while let Some(start) = confirmed {
            let pick = self.pick(rows[start], room - start);
            confirmed = (pick.as_ref().ok())
                .filter(|pick| !pick.is_complete && draft[start..].starts_with(&pick.tokens))
                .map(|pick| start + pick.tokens.len())
                .filter(|&next| next < room);
            picks.push(pick);
        }
        picks
    }

    /// Gives from one to `room` tokens.
    fn pick(&mut self, logits: &mut [f32], room: usize) -> Result<Chosen> {
        if let Some(distribution) = &mut self.distribution {
            distribution.record(logits);
        }
        for &(token, bias) in &self.biases {
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit += bias;
            }
        }
        self.sampler.penalise(logits);
        self.dry.iter_mut().for_each(|dry| dry.apply(logits));
        (self.reasoning_budget.iter()).for_each(|budget| budget.apply(logits));
        let budget = || Budget::to_match(&self.cancel);
        let sampler = &mut self.sampler;
        let picked = match &mut self.rules {
            TokenConstraint::Free => (sampler.pick(logits).ok_or_else(not_finite))
                .map(|token| (self.replay.next().unwrap_or(token), ReplySection::Format)),
            TokenConstraint::Calls(matcher) => budget()
                .spend("matching a tool's parameters", || {
                    matcher.pick(logits, sampler)
                })
                .map(|token| (token, ReplySection::Format)),
            TokenConstraint::Constrained(framed) => {
                budget().spend("matching the constraint", || framed.pick(logits, sampler))
            }
        };
        // No bias, penalty or mask makes these, so they are the device's fault and not a constraint's.
        let is_broken = |logit: &f32| logit.is_nan() || *logit == f32::INFINITY;
        let (token, part) = match picked {
            Err(_) if logits.iter().any(is_broken) => return Err(not_finite()),
            picked => picked?,
        };

        let mut pick = Chosen {
            tokens: vec![token],
            part,
            is_complete: false,
            logprobs: (self.distribution.as_ref()).map(|distribution| distribution.describe(token)),
        };
        if let TokenConstraint::Constrained(framed) = &mut self.rules
            && let Some(answer) = framed.answer().filter(|_| part == ReplySection::Answer)
        {
            // Forced tokens have no logits, and so would have no log-probabilities.
            let room = if pick.logprobs.is_some() { 0 } else { room - 1 };
            pick.tokens.extend(answer.take_forced(room)?);
            pick.is_complete = answer.is_complete();
        }
        for &token in &pick.tokens {
            self.sampler.accept(token);
            self.dry.iter_mut().for_each(|dry| dry.accept(token));
            (self.reasoning_budget).take_if(|budget| !budget.accept(token));
        }
        Ok(pick)
    }
}

pub(super) fn not_finite() -> Error {
    Error::Inference {
        reason: "its logits are not finite numbers".into(),
    }
}

#[test]
fn dry_lowers_the_logits_that_llama_cpps_does() {
    use crate::native::upstream_sampler;
    use crate::sample::DrySettings;

    let options = crate::ModelOptions::new().device(crate::Device::Cpu);
    let model = options.mmap(false).load(tests::Synthetic::llama().file());
    let model = model.unwrap().local().unwrap();
    let (mut rng, mut penalised) = (tests::Rng::new(1), 0);
    for _ in 0..400 {
        let breakers = *rng.pick(&[&[][..], &["\n", ":"], &["\n", "b:a"], &["cc"]]);
        let settings = DrySettings {
            dry_multiplier: Some(*rng.pick(&[0.3, 0.8, 2.0])),
            dry_base: Some(*rng.pick(&[1.0, 1.75])),
            dry_allowed_length: Some(rng.below(4)),
            dry_window: Some(*rng.pick(&[3, 16, 64, 500])),
            dry_breakers: Some(breakers.iter().map(|&text| text.into()).collect()),
        };
        let (length, letters) = (rng.below(120), b"aaaaaabbbbbbcc:\n");
        let history = Vec::from_iter((0..length).map(|_| Token::from(*rng.pick(letters))));
        let mut logits = vec![0.0; model.tokenizer().len()];
        let expected = upstream_sampler::dry(&model.weights().native, &logits, &settings, &history);

        let (prompt, generated) = history.split_at(length / 2);
        let mut dry = Dry::new(&settings, model.tokenizer(), prompt)
            .unwrap()
            .unwrap();
        generated.iter().for_each(|&token| dry.accept(token));
        dry.apply(&mut logits);
        for (found, expected) in logits.iter().zip(&expected) {
            let is_close = (found - expected).abs() <= 1e-5 * expected.abs();
            assert!(
                is_close,
                "{found} for {expected}: {settings:?} after {history:?}"
            );
        }
        penalised += usize::from(logits.iter().any(|&logit| logit < 0.0));
    }
    assert!(penalised > 100);
}
