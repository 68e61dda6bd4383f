//! OpenAI's `echo`: a completion that begins with its prompt, as if the model had written that too.

use crate::worker::{Generation, Input};
use crate::{Engine, Event, Prompt, Result, TokenLogprobs};

/// The default echoes nothing.
#[derive(Clone, Default)]
pub(super) struct Echo {
    text: String,
    has_text_gone: bool,
    /// With no alternatives and a log-probability of 0, which is shown as none.
    first: Option<TokenLogprobs>,
}

impl Echo {
    /// One for each choice, if they are wanted. The generation then scores its prompts if it does its answers.
    pub(super) fn of(generation: &mut Generation, engine: &Engine) -> Result<Vec<Self>> {
        let Generation { input, settings } = generation;
        let prompts = match input {
            Input::Prompt(prompt) if settings.echoes => std::slice::from_mut(prompt),
            Input::Prompts(prompts) if settings.echoes => prompts,
            _ => return Ok(Vec::new()),
        };
        settings.options.prompt_logprobs = settings.options.logprobs;
        let (model, mut echoes) = (engine.model(), Vec::new());
        for prompt in prompts {
            let given = prompt.text().map(str::to_owned);
            let tokens = prompt
                .clone()
                .into_tokens(&model.local()?, engine.context_size())?;
            let first = tokens.first().filter(|_| settings.wants_logprobs());
            let echo = Self {
                text: given.map_or_else(|| model.detokenize(&tokens), Ok)?,
                has_text_gone: false,
                first: first.map(|&token| TokenLogprobs {
                    token,
                    logprob: 0.0,
                    top: Vec::new(),
                }),
            };
            echoes.extend(std::iter::repeat_n(echo, settings.copies()));
            *prompt = Prompt::from(tokens);
        }
        Ok(echoes)
    }

    /// `event`, after what of the prompt must come before it.
    pub(super) fn precede(
        &mut self,
        event: Result<Event>,
    ) -> impl Iterator<Item = Result<Event>> + use<> {
        let mut text = None;
        let event = event.map(|event| match event {
            Event::PromptLogprobs(entry) => Event::Logprobs(entry),
            mut event => {
                let is_due =
                    !std::mem::replace(&mut self.has_text_gone, true) && !self.text.is_empty();
                text = is_due.then(|| Event::Text(self.text.clone()));
                if let Event::Done(output) = &mut event {
                    output.text.insert_str(0, &self.text);
                }
                event
            }
        });
        let first = self.first.take().map(Event::Logprobs);
        first.into_iter().chain(text).map(Ok).chain([event])
    }
}
